package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"reins/client"
)

// prompter asks the user at the terminal to decide a run's approvals, one at a time. The run's
// events keep arriving meanwhile, and a prompt is cancelled if its approval is decided elsewhere.
type prompter struct {
	*env
	client  *client.Client
	cancels map[string]context.CancelFunc // by approval id
	prompts sync.WaitGroup

	terminal sync.Mutex    // held while a prompt is shown
	lines    <-chan string // nil until the first prompt; guarded by terminal
}

// readLines returns a channel of the trimmed lines that are typed at a terminal. A terminal read
// cannot be cancelled, so the reading goroutine lasts until the input or the process ends.
func readLines(terminal *os.File) <-chan string {
	lines := make(chan string)
	go func() {
		defer close(lines)
		buf := make([]byte, 4096)
		for {
			n, err := terminal.Read(buf) // each read of a terminal returns one line
			if err != nil {
				return
			}
			lines <- strings.TrimSpace(string(buf[:n]))
		}
	}()
	return lines
}

func (p *prompter) handle(step client.ApprovalStep) {
	if cancel, asked := p.cancels[step.ID]; asked && step.State != "pending" {
		cancel()
	} else if !asked && step.State == "pending" {
		ctx, cancel := context.WithCancel(p.ctx)
		p.cancels[step.ID] = cancel
		p.prompts.Go(func() { p.ask(ctx, step) })
	}
}

func (p *prompter) close() {
	for _, cancel := range p.cancels {
		cancel()
	}
	p.prompts.Wait()
}

func (p *prompter) ask(ctx context.Context, step client.ApprovalStep) {
	p.terminal.Lock()
	defer p.terminal.Unlock()
	a, err := p.client.Approval(ctx, step.ID)
	if ctx.Err() != nil || err == nil && a.State != "pending" {
		return
	}
	if err == nil && isTerminal(p.stdin) {
		decision, answered := p.readDecision(ctx, a)
		if answered {
			_, err = p.client.Decide(p.ctx, a.ID, decision)
		}
		if err != nil {
			p.noticef("%v", err)
		}
		if answered || ctx.Err() != nil {
			return
		}
	}
	p.noticef("%s waits for approval: `reins approvals show %s`, then approve or deny", step.Action, step.ID)
}

func (p *prompter) readDecision(ctx context.Context, a client.Approval) (d client.Decision, answered bool) {
	// Input that was typed before the prompt appeared must not answer it, even an unfinished line.
	if discardTyped(p.stdin) != nil {
		return d, false
	}
	if p.lines == nil {
		p.lines = readLines(p.stdin)
	}
	// Discard any line that the reading goroutine took before the flush.
	for stale := true; stale; {
		select {
		case _, stale = <-p.lines:
		case <-time.After(50 * time.Millisecond):
			stale = false
		}
	}
	choices := "[y]es, [n]o"
	if a.Grantable {
		choices += ", [a]lways"
	}
	_, _ = fmt.Fprintf(p.stderr, "\nAgent %s asks to %s:\n  │ %s\n", a.Agent, a.Action, strings.ReplaceAll(a.Summary, "\n", "\n  │ "))
	for {
		_, _ = fmt.Fprintf(p.stderr, "Allow it? %s: ", choices)
		select {
		case <-ctx.Done():
			_, _ = fmt.Fprintln(p.stderr)
			return d, false
		case line, open := <-p.lines:
			switch word := strings.ToLower(line); {
			case !open:
				return d, false
			case word == "y" || word == "yes":
				return client.Decision{Decision: "approved"}, true
			case a.Grantable && (word == "a" || word == "always"):
				return client.Decision{Decision: "approved", Always: true}, true
			case word == "n" || word == "no":
				return client.Decision{Decision: "denied"}, true
			}
		}
	}
}
