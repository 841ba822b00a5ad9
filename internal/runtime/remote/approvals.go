package remote

import (
	"cmp"
	"context"
	"fmt"

	"reins/internal/core/run"
	"reins/internal/wire/link"
)

// pendingApproval is a runner's request for approval, while the runner waits on it.
type pendingApproval struct {
	withdraw context.CancelFunc
	decision *link.Decision // once there is one
}

// requestApproval opens an approval of the gateway's own. After a restart it finds the same one.
func (w *worker) requestApproval(ctx context.Context, q link.Question) {
	intent := run.Intent{Action: q.Action, Tool: q.Tool, Hash: q.Hash, Judged: true}
	intent.Summary = cmp.Or(q.Summary, fmt.Sprintf("(Not shared. On runner %s, 'reins runners approvals' shows it as %s.)", w.state.Runner, q.ID))
	asking, withdraw := context.WithCancel(ctx)
	open := &pendingApproval{withdraw: withdraw}
	w.mu.Lock()
	w.approvals[q.ID] = open
	w.mu.Unlock()
	w.approvalTasks.Go(func() {
		defer withdraw()
		d := link.Decision{ID: q.ID, Decision: run.Denied}
		var err error
		d.By, err = w.task.Guard.Ask(asking, q.ID, intent)
		if err == nil {
			d.Decision = run.Approved
		}
		if ctx.Err() != nil {
			return
		}
		w.mu.Lock()
		open.decision = &d
		waiting := false
		for _, other := range w.approvals {
			waiting = waiting || other.decision == nil
		}
		if !waiting { // the run as a whole is still waiting, so its state does not change back by itself
			_ = w.task.Idle(ctx, run.Running, func() error { return nil })
		}
		w.mu.Unlock()
		w.fleet.mu.Lock()
		defer w.fleet.mu.Unlock()
		w.fleet.notifyWorker(w.task.Run.ID)
	})
}

// withdraw ends a question that the runner no longer waits on.
func (w *worker) withdraw(id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if q := w.approvals[id]; q != nil {
		q.withdraw()
	}
	delete(w.approvals, id)
	delete(w.sentOn, "decision "+id)
}

// decisions returns the answers that the runner has not confirmed.
func (w *worker) decisions() (all []link.Decision) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, q := range w.approvals {
		if q.decision != nil {
			all = append(all, *q.decision)
		}
	}
	return all
}
