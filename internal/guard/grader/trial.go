package grader

import (
	"context"
	"fmt"

	"reins/internal/core/run"
	"reins/internal/host/workspace"
)

// workspaceCheck runs an agent's check command on the files that one run left. The command may
// execute code that the agent wrote, so it runs in the agent's sandbox, within the run's timeout.
type trial struct {
	Grader
	task run.Task

	// The outcome of the latest attempt.
	passed  bool
	refuted error
}

// verify implements run.Task.Verify.
func (t *trial) hold(ctx context.Context, in run.Agent) error {
	name := t.task.Agent.Check
	said := &workspace.HeadTailBuffer{Limit: 4 << 10}
	t.passed = false
	t.refuted = nil
	status, err := t.Roots.Shell(in).Exec(ctx, t.Checks[name], nil, said, said)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return run.Errorf(run.CodeAgentUnavailable, "check %s could not be started: %v", name, err)
	case status == 0:
		t.passed = true
		return nil
	}
	t.refuted = run.Errorf(run.CodeCheckFailed, "check %s exited with status %d", name, status)
	if err := t.task.Record(ctx, run.NoticeStep(run.NoticeWarning, fmt.Sprintf("check %s said: %s", name, said))); err != nil {
		return err
	}
	return t.refuted
}

// verifyIfPending runs the check in the agent's workspace, unless the runtime has already run it
// elsewhere.
func (t *trial) conclude(ctx context.Context) error {
	if t.task.Agent.Check == "" || t.passed || t.refuted != nil {
		return nil
	}
	err := t.hold(ctx, t.task.Agent)
	if run.CodeOf(err) == run.CodeAgentUnavailable {
		return t.task.Record(ctx, run.NoticeStep(run.NoticeWarning, err.Error()+"; it does not count"))
	}
	return err
}
