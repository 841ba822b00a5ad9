package cli

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"reins/client"
)

// prompter puts a run's approvals to whoever is at the terminal, one at a time,
// while the run's events go on: an approval may also be decided elsewhere.
type prompter struct {
	*env
	client  *client.Client
	cancels map[string]context.CancelFunc // by approval id
	prompts sync.WaitGroup

	terminal sync.Mutex
	reading  sync.Once
	typed    chan string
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
	// What was typed before the question is no answer to it, with or without Enter.
	if discardTyped(p.stdin) != nil {
		return d, false
	}
	p.reading.Do(func() {
		p.typed = make(chan string)
		go func() { // a read of a terminal cannot be stopped, and ends with the process
			defer close(p.typed)
			for line := make([]byte, 4096); ; { // a terminal gives a line to each read
				n, err := p.stdin.Read(line)
				if err != nil {
					return
				}
				p.typed <- string(line[:n])
			}
		}()
	})
	// The reader may have taken a line already.
	for stale := true; stale; {
		select {
		case _, stale = <-p.typed:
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
		case line, open := <-p.typed:
			switch word := strings.ToLower(strings.TrimSpace(line)); {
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
