package guard

import (
	"context"

	"reins/internal/core/run"
	"reins/internal/host/snapshot"
)

// snapshotRuntime records each whole run as one step in the agent's workspace.
type snapshotRuntime struct {
	guard *Guard
	run.Runtime
}

func (r snapshotRuntime) Run(ctx context.Context, task run.Task) (run.Result, error) {
	dir, err := r.guard.Roots.Open(task.Agent)
	if r.guard.Snapshots == nil || !r.Capabilities().Workspace || err != nil {
		return r.Runtime.Run(ctx, task)
	}
	step, err := r.guard.Snapshots.Begin(ctx, task.Run.ID, []snapshot.Root{{Path: string(dir)}})
	if err != nil {
		r.guard.Log.Error("a run has no snapshot", "run", task.Run.ID, "err", err)
		return r.Runtime.Run(ctx, task)
	}
	defer func() {
		if _, err := step.End(ctx, nil); err != nil {
			r.guard.Log.Error("a run's changes are not yet recorded", "run", task.Run.ID, "err", err)
		}
	}()
	return r.Runtime.Run(ctx, task)
}
