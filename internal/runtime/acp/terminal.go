package acp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"reins/internal/base/wake"
	"reins/internal/core/run"
	"reins/internal/host/workspace"
)

const maxTerminals = 16

// terminal is a command that runs in its own sandbox. It is killed when the turn ends.
type terminal struct {
	output workspace.HeadTailBuffer
	limit  int
	kill   context.CancelFunc
	done   chan struct{}
	status int64 // valid once done is closed
}

// CreateTerminal implements sdk.Client.
func (p *process) CreateTerminal(ctx context.Context, req sdk.CreateTerminalRequest) (sdk.CreateTerminalResponse, error) {
	return withTurn(ctx, p, req.SessionId, func(t *turn, ctx context.Context) (answer sdk.CreateTerminalResponse, err error) {
		shell := t.roots.RunShell(t.task)
		line := req.Command
		if len(req.Args) > 0 {
			line = shellLine(append([]string{req.Command}, req.Args...))
		}
		intent := run.Intent{Action: run.ActionRunShell, Tool: "terminal", Command: line, Summary: line}
		view, err := t.roots.View(t.task)
		if err != nil {
			return answer, err
		}
		dir, err := view.Resolve(valueOr(req.Cwd, "."))
		if err != nil {
			return answer, err
		} else if dir != "." {
			intent.Dir = string(dir) // policy resolves the command's redirects against it
			target := view.Absolute(dir)
			if folder, _ := view.Locate(dir); folder.Label == "" {
				target = "./" + string(dir)
			}
			line = shellLine([]string{"cd", target}) + " || exit\n" + line
			intent.Summary = line
		}
		for _, v := range req.Env {
			if _, set := shell.Env[v.Name]; !set && !strings.Contains(v.Name, "=") {
				shell.Env[v.Name] = v.Value
			}
		}
		if err := cmp.Or(shell.Check(line), ctx.Err()); err != nil {
			return answer, err
		}
		if err := t.authorize(ctx, intent); err != nil {
			return answer, err
		}
		answer.TerminalId = sdk.TerminalId(run.NewID())
		limit := min(max(valueOr(req.OutputByteLimit, workspace.MaxOutputBytes), 0), workspace.MaxOutputBytes)
		return answer, t.startTerminal(answer.TerminalId, shell, workspace.Job{Argv: workspace.ShellArgv(line), Intent: &intent}, int(limit))
	})
}

func (t *turn) startTerminal(id sdk.TerminalId, shell workspace.Shell, job workspace.Job, limit int) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.terminals) == maxTerminals {
		return fmt.Errorf("%d terminals are open, which is the limit: release one", maxTerminals)
	}
	ctx, kill := context.WithCancel(t.ctx)
	term := &terminal{output: workspace.HeadTailBuffer{Limit: 2 * workspace.MaxOutputBytes}, limit: limit, kill: kill, done: make(chan struct{})}
	t.terminals[id] = term
	job.Stdout, job.Stderr = &term.output, &term.output
	t.active.Go(func() {
		defer close(term.done)
		err := t.failOnPanic(func() error {
			status, err := shell.Exec(ctx, job)
			term.status = int64(status)
			return err
		})
		if err != nil && ctx.Err() == nil {
			_, _ = fmt.Fprintln(&term.output, err)
			term.status = 126
		}
	})
	return nil
}

// withTerminal is like withTurn, but also looks up the terminal that the request names.
func withTerminal[Out any](
	ctx context.Context, p *process, session sdk.SessionId, id sdk.TerminalId, serve func(context.Context, *turn, *terminal) (Out, error),
) (Out, error) {
	return withTurn(ctx, p, session, func(t *turn, ctx context.Context) (none Out, _ error) {
		t.mu.Lock()
		term := t.terminals[id]
		t.mu.Unlock()
		if term == nil {
			return none, errors.New("there is no such terminal")
		}
		return serve(ctx, t, term)
	})
}

// TerminalOutput implements sdk.Client.
func (p *process) TerminalOutput(ctx context.Context, req sdk.TerminalOutputRequest) (sdk.TerminalOutputResponse, error) {
	return withTerminal(ctx, p, req.SessionId, req.TerminalId, func(_ context.Context, _ *turn, term *terminal) (answer sdk.TerminalOutputResponse, _ error) {
		if wake.IsClosed(term.done) {
			answer.ExitStatus = &sdk.TerminalExitStatus{ExitCode: &term.status}
		}
		all := term.output.String()
		answer.Output = run.Tail(all, term.limit)
		answer.Truncated = len(all) > term.limit
		return answer, nil
	})
}

// WaitForTerminalExit implements sdk.Client.
func (p *process) WaitForTerminalExit(ctx context.Context, req sdk.WaitForTerminalExitRequest) (sdk.WaitForTerminalExitResponse, error) {
	type response = sdk.WaitForTerminalExitResponse
	return withTerminal(ctx, p, req.SessionId, req.TerminalId, func(ctx context.Context, _ *turn, term *terminal) (answer response, _ error) {
		select {
		case <-term.done:
			return response{ExitCode: &term.status}, nil
		case <-ctx.Done():
			return answer, ctx.Err()
		}
	})
}

// KillTerminal implements sdk.Client.
func (p *process) KillTerminal(ctx context.Context, req sdk.KillTerminalRequest) (sdk.KillTerminalResponse, error) {
	return withTerminal(ctx, p, req.SessionId, req.TerminalId, func(_ context.Context, _ *turn, term *terminal) (none sdk.KillTerminalResponse, _ error) {
		term.kill()
		<-term.done
		return none, nil
	})
}

// ReleaseTerminal implements sdk.Client.
func (p *process) ReleaseTerminal(ctx context.Context, req sdk.ReleaseTerminalRequest) (sdk.ReleaseTerminalResponse, error) {
	return withTerminal(ctx, p, req.SessionId, req.TerminalId, func(_ context.Context, t *turn, term *terminal) (none sdk.ReleaseTerminalResponse, _ error) {
		term.kill()
		<-term.done
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.terminals, req.TerminalId)
		return none, nil
	})
}
