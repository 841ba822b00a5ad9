// Package command is the runtime for one-shot programs. Each run starts the agent's command in the
// sandbox, passes it the message, and takes its standard output as the reply.
package command

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"reins/internal/base/plaintext"
	"reins/internal/core/auth"
	"reins/internal/core/run"
	"reins/internal/guard/bridge"
	"reins/internal/guard/leak"
	"reins/internal/host/supervisor"
	"reins/internal/host/workspace"
)

const (
	// messageArg is the argument that is replaced by the message. A command without it gets the
	// message on standard input.
	messageArg = "{message}"
	// maxArgBytes is a little under Linux's limit on one argument.
	maxArgBytes    = 120 << 10
	maxOutputBytes = 1 << 20
	// causeBytes is how much of the end of stderr an error quotes first. It is sized to fit in the
	// failure message that a chat receives.
	causeBytes = 350
)

// Runtime implements run.Runtime.
type Runtime struct {
	Bridge     *bridge.Bridge
	Supervisor *supervisor.Supervisor
}

// Capabilities implements run.Runtime.
func (Runtime) Capabilities() run.Capabilities {
	return run.Capabilities{
		Settings:    supervisor.Settings(),
		Concurrency: run.ConcurrencyLimit{Default: 1, External: true},
		Workspace:   true, Program: true, NeverAsks: true,
	}
}

// Check implements run.Runtime.
func (r Runtime) Check(a run.Agent) error {
	if len(a.Command) == 0 {
		return run.BadField("command", "is required: a program and its arguments, like [claude, -p]")
	}
	for name, value := range a.Env {
		if strings.Contains(value, messageArg) {
			return run.BadField("env."+name, "cannot hold %s, which is for an argument", messageArg)
		}
	}
	for i, arg := range a.Command {
		shellLine := i > 1 && a.Command[i-1] == "-c" && strings.HasSuffix(a.Command[i-2], "sh")
		if strings.Contains(arg, messageArg) && (arg != messageArg || i == 0 || shellLine) {
			return run.BadField("command",
				`%s must be an argument by itself, so that it stays text: for a shell, write [sh, -c, 'tool "$1"', sh, "%[1]s"]`, messageArg)
		}
	}
	if err := r.Bridge.CheckModels(a); err != nil {
		return err
	}
	return r.Bridge.Roots.Check(a)
}

// Run implements run.Runtime.
func (r Runtime) Run(ctx context.Context, task run.Task) (result run.Result, err error) {
	if task.Run.Options.Compact != nil {
		return result, nil
	} else if task.Checkpoint != nil {
		return result, supervisor.ErrInterrupted
	}
	attached, err := r.Bridge.Roots.SaveAttachments(ctx, task, task.Run.Attachments)
	if err != nil {
		return result, err
	}
	message, err := supervisor.MarkSubmitted(ctx, task, task.Prompt()+attached)
	if err != nil {
		return result, err
	}
	key := auth.NewToken()
	launch, err := r.Bridge.LaunchSettings(task.Agent, key)
	if err != nil {
		return result, err
	}
	if err := passMessage(message, task.Agent, &launch); err != nil {
		return result, err
	}
	ctx, lease := r.Bridge.OpenForProgram(ctx, task, key)
	defer func() { result.Model, _ = lease.End() }()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	out := &outputWriter{stream: task.StreamText, stop: stop}
	launch.Stdout = out
	child, err := r.Supervisor.Start(ctx, task, launch)
	if err != nil {
		return result, err
	}
	select {
	case <-child.Done():
	case <-ctx.Done():
	}
	child.Finish(min(supervisor.StopGrace, supervisor.CancelGrace(task.Agent)))
	result.Output = out.end()
	defer r.Supervisor.Release(ctx, child)
	if err := child.LimitError(); err != nil {
		return result, err
	}
	if status := child.ExitCode(); ctx.Err() == nil && status != 0 {
		// Some programs print their errors on standard output, so its last line is the fallback.
		last := result.Output[strings.LastIndexByte(result.Output, '\n')+1:]
		cause := summarizeStderr(cmp.Or(child.Stderr(), workspace.Excerpt(last, 500)))
		text := fmt.Sprintf("agent %s exited with status %d: %s", task.Agent.ID, status, cause)
		return result, run.Errorf(run.CodeAgentFailed, "%s", strings.TrimSuffix(text, ": "))
	}
	return result, context.Cause(ctx)
}

// summarizeStderr puts a program's error output on one line, with its end first. The cause is
// usually at the end, and code that truncates an error keeps the start.
func summarizeStderr(text string) string {
	text, _ = leak.New().Redact(text) // first, because a multi-line key is not recognised once it is split
	text = strings.Join(strings.Fields(text), " ")
	if len(text) <= causeBytes {
		return text
	}
	from := len(text) - causeBytes
	cut := strings.LastIndexByte(text, ' ')
	if i := strings.IndexByte(text[from:], ' '); i >= 0 {
		cut = from + i
	} else if cut < 0 {
		return text
	}
	return "…" + text[cut+1:] + " (before that: " + text[:cut] + ")"
}

// passMessage sets up l to pass the message as an argument or on standard input.
func passMessage(message string, a run.Agent, l *supervisor.Launch) error {
	if !slices.Contains(a.Command, messageArg) {
		l.Stdin = strings.NewReader(message)
		return nil
	}
	if len(message) > maxArgBytes || strings.ContainsRune(message, 0) {
		return run.Errorf(run.CodeTooLarge, "agent %s takes its message as an argument, which is text of at most %d KiB: attach the long part",
			a.ID, maxArgBytes>>10)
	}
	if strings.HasPrefix(message, "-") { // it would be read as an option
		message = " " + message
	}
	l.Placeholders["message"] = message
	return nil
}

// outputWriter collects and streams a program's standard output. It holds back an incomplete UTF-8
// sequence until the rest arrives.
type outputWriter struct {
	stream  func(string)
	stop    context.CancelCauseFunc
	text    strings.Builder
	partial string
}

func (o *outputWriter) Write(p []byte) (int, error) {
	if o.text.Len()+len(p) > maxOutputBytes {
		o.stop(run.Errorf(run.CodeAgentFailed, "the agent printed more than the limit of %d MiB: have it write long results to a file", maxOutputBytes>>20))
		return len(p), nil
	}
	text := o.partial + string(p)
	whole := len(text) - plaintext.PartialRuneLen(text)
	o.add(text[:whole])
	o.partial = text[whole:]
	return len(p), nil
}

func (o *outputWriter) add(text string) {
	text = strings.ToValidUTF8(text, "\uFFFD")
	o.text.WriteString(text)
	o.stream(text)
}

func (o *outputWriter) end() string {
	o.add(o.partial)
	return strings.TrimSpace(o.text.String())
}
