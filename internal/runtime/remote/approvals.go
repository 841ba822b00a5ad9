package remote

import (
	"cmp"
	"context"
	"fmt"

	"reins/internal/base/panics"
	"reins/internal/core/run"
	"reins/internal/wire/link"
)

// pendingApproval is an approval request that the runner has not yet closed.
type pendingApproval struct {
	withdraw context.CancelFunc
	decision *link.Decision // nil until decided
}

// requestApproval opens an approval at the gateway, and waits for its decision in the background.
// After a restart it finds the existing approval by the request's id.
func (w *worker) requestApproval(ctx context.Context, q link.Question) {
	intent := run.Intent{Action: q.Action, Tool: q.Tool, Hash: q.Hash, Question: new(run.Question)}
	intent.Summary = cmp.Or(q.Summary, fmt.Sprintf("(Not shared. On runner %s, 'reins runners approvals' shows it as %s.)", w.state.Runner, q.ID))
	asking, withdraw := context.WithCancel(ctx)
	open := &pendingApproval{withdraw: withdraw}
	w.mu.Lock()
	w.approvals[q.ID] = open
	w.mu.Unlock()
	w.approvalTasks.Go(func() {
		defer withdraw()
		d := link.Decision{ID: q.ID, Decision: run.Denied}
		err := panics.Catch(func() error { // a panic denies the action, as any error of the guard does
			approval, err := w.task.Guard.RequireApproval(asking, q.ID, intent)
			d.By = approval.DecidedBy
			return err
		})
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
		// The whole run is inside Idle, so its state would otherwise stay waiting_approval.
		if !waiting {
			_ = w.task.Idle(ctx, run.Running, func() error { return nil })
		}
		w.mu.Unlock()
		w.fleet.notifyWorker(w.task.Run.ID)
	})
}

// withdraw cancels and forgets an approval request that the runner has closed.
func (w *worker) withdraw(id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if q := w.approvals[id]; q != nil {
		q.withdraw()
	}
	delete(w.approvals, id)
	delete(w.sentOn, "decision "+id)
}

// decisions returns the decisions that the runner has not yet confirmed.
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
