package supervisor

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"reins/internal/core/run"
)

// ErrInterrupted ends a run that a program was working on when the gateway stopped. The program
// stopped with the gateway, so the run cannot be resumed.
var ErrInterrupted error = run.Errorf(run.CodeInterrupted, "the gateway stopped while the agent was at work: check the workspace, then submit it again")

// MarkSubmitted applies the leak check to the text for a program, and stores a checkpoint. A
// runtime that finds this checkpoint after a restart must return ErrInterrupted, so that the work
// is not done twice.
func MarkSubmitted(ctx context.Context, task run.Task, text string) (string, error) {
	text, err := task.Guard.Sanitize(ctx, text)
	if err != nil {
		return "", err
	}
	return text, task.Record(ctx, run.Step{Checkpoint: json.RawMessage(`{"submitted":true}`)})
}

// WithStartTimeout returns a context that ends when the agent's start timeout has passed.
func WithStartTimeout(ctx context.Context, a run.Agent) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, StartTimeout(a), run.Errorf(run.CodeAgentUnavailable,
		"agent %s did not answer within %s: see the gateway's log, or raise start_timeout", a.ID, run.Duration(StartTimeout(a))))
}

// StartTimeout returns the agent's start_timeout, or the default.
func StartTimeout(a run.Agent) time.Duration {
	return cmp.Or(time.Duration(a.StartTimeout), 30*time.Second)
}

// CancelGrace returns the agent's cancel_grace, or the default.
func CancelGrace(a run.Agent) time.Duration {
	return cmp.Or(time.Duration(a.CancelGrace), 10*time.Second)
}
