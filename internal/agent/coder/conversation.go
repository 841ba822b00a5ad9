package coder

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"reins/internal/agent"
	"reins/internal/core/run"
)

// conversation is a job's talk with its model. It is the agent loop's journal,
// and is kept in memory: a job does not outlive its process.
type conversation struct {
	budget run.Budget

	mu         sync.Mutex
	history    []run.Message
	files      map[string][]byte
	checkpoint json.RawMessage
	runID      string // what the loop takes for its run's id
}

// ask has the loop answer a message, after all that came before.
func (c *conversation) ask(ctx context.Context, a agent.Agent, message string) (string, error) {
	c.runID = run.NewID()
	task := agent.Task{Budget: c.budget, Journal: c, Guard: allowAllGuard{}, Checkpoint: c.checkpoint}
	task.Run.ID, task.Run.Message = c.runID, message
	_ = c.Record(ctx, run.Step{Messages: []run.Message{task.Run.UserMessage()}})
	result, err := a.Run(ctx, task)
	if err != nil {
		return "", err
	}
	return result.Output, c.Record(ctx, run.Step{Messages: []run.Message{*result.Reply}})
}

func (c *conversation) Record(_ context.Context, step run.Step) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range step.Messages {
		m.RunID = c.runID
		if m.Role == run.RoleSummary {
			c.history = c.history[len(c.history)-m.Keeps:]
		}
		c.history = append(c.history, m)
	}
	for _, f := range step.Files {
		c.files[f.ID] = f.Data
	}
	if step.Checkpoint != nil {
		c.checkpoint = step.Checkpoint
	}
	return nil
}

func (c *conversation) History(context.Context) ([]run.Message, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.history), nil
}

func (c *conversation) File(_ context.Context, id string) ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if data, ok := c.files[id]; ok {
		return data, nil
	}
	return nil, run.Errorf(run.CodeNotFound, "there is no saved file %.80q", id)
}

// allowAllGuard is the loop's guard. It stops nothing, since all that the loop does
// reaches the real one, in the gateway.
type allowAllGuard struct{}

func (allowAllGuard) Permit(context.Context, string, run.Intent) error          { return nil }
func (allowAllGuard) Screen(_ context.Context, text string) (string, error)     { return text, nil }
func (allowAllGuard) ScreenJSON(_ context.Context, body []byte) ([]byte, error) { return body, nil }
func (allowAllGuard) Charge(run.Reservation, run.Usage)                         {}

func (allowAllGuard) Admit(_ context.Context, call run.Call) (run.Reservation, error) {
	return run.Reservation{Usage: run.Usage{OutputTokens: int64(call.MaxOutput)}}, nil
}

// Say drops the text: no frame can carry it.
func (*conversation) Say(string) {}
