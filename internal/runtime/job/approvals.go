package job

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"reins/internal/base/panics"
	"reins/internal/core/run"
	"reins/internal/wire/jobframe"
)

// maxApprovals limits how many approvals one job can request.
const maxApprovals = 256

// approvalRelay opens a Reins approval for each of an agent's approval requests, and sends each
// decision back once.
type approvalRelay struct {
	*job
	tasks *sync.WaitGroup
	fail  func(error) // ends the job
	seen  map[string]bool
}

// start relays the request with the given id in the background. If id is empty, it relays every
// request that the agent lists.
func (r *approvalRelay) start(ctx context.Context, id string) {
	listed := []approvalRequest{{ID: id}}
	if id == "" {
		err := r.retry(ctx, func() (err error) {
			listed, err = r.agent.approvals(ctx, r.Job)
			return err
		})
		if statusOf(err) != 0 {
			r.fail(run.Errorf(run.CodeAgentUnavailable, "the agent waits for an approval that it neither names nor lists (%v): update the agent", err))
		}
	}
	for _, request := range listed {
		if !approvalIDPattern.Match(request.ID) {
			r.fail(run.Errorf(run.CodeAgentUnavailable,
				"the agent waits for an approval whose id does not match ^[A-Za-z0-9][A-Za-z0-9_-]{0,127}$: update the agent"))
			return
		}
		if r.seen[request.ID] {
			continue
		}
		r.seen[request.ID] = true
		if len(r.seen) > maxApprovals {
			r.fail(run.Errorf(run.CodeLoop, "the agent asked for approval over %d times", maxApprovals))
			return
		}
		r.tasks.Go(func() {
			if err := panics.Catch(func() error { return r.relay(ctx, request.ID) }); err != nil {
				r.fail(err)
			}
		})
	}
}

// relay fetches one request, asks the guard, and sends the decision. It returns nil if the agent is
// unreachable, because readFrames detects that.
func (r *approvalRelay) relay(ctx context.Context, id string) error {
	var request approvalRequest
	err := r.retry(ctx, func() (err error) {
		request, err = r.agent.approval(ctx, id)
		return err
	})
	if status := statusOf(err); status != 0 && status != http.StatusNotFound {
		return run.Errorf(run.CodeAgentUnavailable, "the agent did not show the approval that it waits for: %v", err)
	} else if err != nil {
		return nil // the agent is unreachable, or has withdrawn the request
	}
	// A request that is malformed, or belongs to another job, is denied without asking anyone.
	decision := jobframe.Decision{Decision: run.Denied, By: "reins"}
	if intent, err := request.Intent(); err == nil && request.JobID == r.Job {
		intent.Summary = request.Summary
		intent.ExpiresAt, _ = time.Parse(time.RFC3339, gjson.ParseBytes(request.ExpiresAt).Str) // if absent, approvals.timeout applies
		approval, err := r.task.Guard.RequireApproval(ctx, id, intent)
		decision.By = cmp.Or(approval.DecidedBy, decision.By)
		if err == nil {
			decision.Decision = run.Approved
		} else if run.CodeOf(err) != run.CodeDenied {
			return err
		}
	}
	err = r.retry(ctx, func() error { return r.agent.decide(ctx, id, decision) })
	if status := statusOf(err); status != 0 && status != http.StatusConflict && status != http.StatusNotFound {
		return run.Errorf(run.CodeAgentUnavailable, "the agent did not take the decision on its approval: %v", err)
	}
	return nil
}
