package grader

import (
	"context"
	"fmt"

	"reins/internal/core/run"
	"reins/internal/host/workspace"
)

// workspaceCheck runs an agent's check command on the files that one run left. The command may
// execute code that the agent wrote, so it runs in the agent's sandbox, within the run's timeout.
type workspaceCheck struct {
	Grader
	task run.Task

	// The outcome of the latest attempt.
	passed  bool
	failure error
}

// verify implements run.Task.Verify.
func (c *workspaceCheck) verify(ctx context.Context, agent run.Agent) error {
	name := c.task.Agent.Check
	output := &workspace.HeadTailBuffer{Limit: 4 << 10}
	c.passed = false
	c.failure = nil
	task := c.task
	task.Agent = agent
	status, err := c.Roots.RunShell(task).Exec(ctx, workspace.Job{Argv: c.Checks[name], Stdout: output, Stderr: output})
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return run.Errorf(run.CodeAgentUnavailable, "check %s could not be started: %v", name, err)
	case status == 0:
		c.passed = true
		return nil
	}
	c.failure = run.Errorf(run.CodeCheckFailed, "check %s exited with status %d", name, status)
	if err := c.task.Record(ctx, run.NoticeStep(run.NoticeWarning, fmt.Sprintf("check %s said: %s", name, output))); err != nil {
		return err
	}
	return c.failure
}

// verifyIfPending runs the check in the agent's workspace, unless the runtime has already run it
// elsewhere.
func (c *workspaceCheck) verifyIfPending(ctx context.Context) error {
	if c.task.Agent.Check == "" || c.passed || c.failure != nil {
		return nil
	}
	err := c.verify(ctx, c.task.Agent)
	if run.CodeOf(err) == run.CodeAgentUnavailable {
		return c.task.Record(ctx, run.NoticeStep(run.NoticeWarning, err.Error()+"; it does not count"))
	}
	return err
}
