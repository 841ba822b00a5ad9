package supervisor

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"reins/internal/core/run"
)

// ErrInterrupted ends a run that was handed to a program before a restart, since
// the program went down too.
var ErrInterrupted error = run.Errorf(run.CodeInterrupted, "the gateway stopped while the agent was at work: check the workspace, then submit it again")

// MarkSubmitted returns the text that a program is to be given, and records that it has
// been. A task with a checkpoint is therefore one for ErrInterrupted.
func MarkSubmitted(ctx context.Context, task run.Task, text string) (string, error) {
	text, err := task.Guard.Screen(ctx, text)
	if err != nil {
		return "", err
	}
	return text, task.Record(ctx, run.Step{Checkpoint: json.RawMessage(`{"submitted":true}`)})
}

// WithStartTimeout bounds the wait for a new child's first answer.
func WithStartTimeout(ctx context.Context, a run.Agent) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, StartTimeout(a), run.Errorf(run.CodeAgentUnavailable,
		"agent %s did not answer within %s: see the gateway's log, or raise start_timeout", a.ID, run.Duration(StartTimeout(a))))
}

// StartTimeout is the agent's, or its default.
func StartTimeout(a run.Agent) time.Duration {
	return cmp.Or(time.Duration(a.StartTimeout), 30*time.Second)
}

// CancelGrace is the agent's, or its default.
func CancelGrace(a run.Agent) time.Duration {
	return cmp.Or(time.Duration(a.CancelGrace), 10*time.Second)
}

// StartupError is the error of a child that ended before its first answer.
func (c *Child) StartupError() error {
	return run.Errorf(run.CodeAgentUnavailable, "agent %s exited with status %d as it started: the gateway's log has what it said", c.agent, c.ExitCode())
}

// CrashError is the error of a child that ended in the middle of a run.
func (c *Child) CrashError() error {
	return run.Errorf(run.CodeAgentCrashed, "agent %s exited with status %d during the job: the gateway's log has what it said", c.agent, c.ExitCode())
}
