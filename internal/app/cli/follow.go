package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"reins/client"
)

// follow shows a run as it goes, and fails if the run does.
func (e *env) follow(c *client.Client, id string) error {
	c.Patience = patience
	p := progress{env: e}
	prompts := &prompter{env: e, client: c, open: map[string]context.CancelFunc{}}
	defer prompts.close()
	for event, err := range c.Follow(e.ctx, id, 0) {
		if err != nil {
			p.endLine()
			return fmt.Errorf("%w; `reins runs follow %s` picks the run up again", err, id)
		}
		if !e.json {
			p.show(event)
		}
		if event.Stream == client.StreamApproval {
			prompts.handle(data[client.ApprovalStep](event))
		}
	}
	p.endLine()
	return e.conclude(e.ctx, c, id)
}

// conclude reports how a run ended.
func (e *env) conclude(ctx context.Context, c *client.Client, id string) error {
	r, err := c.Wait(ctx, id)
	if err == nil {
		r, err = e.delivered(ctx, c, r)
	}
	if err == nil {
		err = e.show(r, func() {})
	}
	if r.Delivery != nil {
		e.explain(*r.Delivery)
	}
	if err == nil && r.Error != nil {
		err = fmt.Errorf("%s (%s)", r.Error.Message, r.Error.Code)
	}
	return err
}

// progress puts what the agent says on standard output, and all else on
// standard error.
type progress struct {
	*env
	midLine bool
	lastJob string // the latest line on a job's progress
}

func (p *progress) endLine() {
	if p.midLine {
		p.printf("\n")
	}
	p.midLine = false
}

func (p *progress) show(event client.Event) {
	switch event.Stream {
	case client.StreamAssistant:
		text := data[client.Text](event)
		if text.Start {
			p.endLine()
		}
		if text.Delta != "" {
			p.printf("%s", text.Delta)
			p.midLine = !strings.HasSuffix(text.Delta, "\n")
		}
	case client.StreamTool:
		if step := data[client.ToolStep](event); step.Phase == "start" {
			p.aside("%s %s", step.Name, brief(string(step.Input)))
		} else if step.IsError {
			p.aside("%s: %s", step.Name, brief(step.Output))
		}
	case client.StreamApproval:
		if step := data[client.ApprovalStep](event); step.State != "pending" {
			p.aside("%s %s", step.Action, step.State)
		}
		p.endLine()
	case client.StreamJob:
		if line := jobLine(data[client.JobStep](event)); line != p.lastJob {
			p.lastJob = line
			p.aside("%s", line)
		}
	case client.StreamReport:
		p.aside("%s", data[client.TaskEvent](event).Type)
	case client.StreamDispatch:
		if attempt := data[client.TaskAttempt](event); attempt.Error != "" {
			p.aside("attempt %d: %s", attempt.Attempt, attempt.Error)
		}
	case client.StreamNotice:
		p.aside("%s", data[client.Notice](event).Message)
	case client.StreamLifecycle:
		if data[client.Lifecycle](event).Phase == "resume" {
			p.aside("the run goes on after a restart")
		}
	}
}

func jobLine(step client.JobStep) string {
	line := strings.TrimSpace(step.State + " " + step.Phase)
	if step.Iteration > 0 {
		line += fmt.Sprintf(", iteration %d", step.Iteration)
	}
	if step.FilesChanged == 1 {
		line += ", 1 file changed"
	} else if step.FilesChanged > 1 {
		line += fmt.Sprintf(", %d files changed", step.FilesChanged)
	}
	return line
}

func (p *progress) aside(format string, args ...any) {
	p.endLine()
	_, _ = fmt.Fprintf(p.stderr, "· "+format+"\n", args...)
}

// data reads an event's data. What cannot be read is shown as nothing.
func data[T any](event client.Event) (v T) {
	_ = json.Unmarshal(event.Data, &v)
	return v
}
