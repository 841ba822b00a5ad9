package bridge

import (
	"reins/internal/core/run"
	"reins/internal/host/branch"
	"reins/internal/wire/bridgeapi"
)

// currentTask returns the lease's task. Once the agent has begun a branch, its workspace is the branch's
// tree.
func (l *Lease) currentTask() run.Task {
	task := l.task
	if work := l.Work(); work != nil {
		task.Agent = work.Agent
	}
	return task
}

// Work returns the branch that the agent has begun, or nil. The caller that opened the lease must
// close the branch.
func (l *Lease) Work() *branch.Work {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.work
}

// branchHandler makes the handler of a branch route. These routes run one at a time and never
// during a workspace request, which could change the tree between a commit's check and its push.
func branchHandler(do func(*request, *branch.Work, bridgeapi.BranchRequest) error) func(*request) error {
	return func(r *request) error {
		var req bridgeapi.BranchRequest
		if len(r.body) > 0 {
			if err := run.Decode(r.body, &req); err != nil {
				return err
			}
		}
		r.treeMu.Lock()
		defer r.treeMu.Unlock()
		if err := do(r, r.Work(), req); err != nil {
			r.recordRefusal(err)
			return err
		}
		return r.writeJSON(bridgeapi.BranchAnswer{OK: true, Status: r.Work().Status})
	}
}

func (r *request) beginBranch(work *branch.Work, _ bridgeapi.BranchRequest) (err error) {
	if work == nil {
		work, err = r.bridge.Branches.Begin(r.ctx, r.task, r.Repo)
		r.Lease.mu.Lock()
		defer r.Lease.mu.Unlock()
		r.work = work
	}
	return err
}

var errNoBranch = run.Errorf(run.CodeInvalid, "there is no branch yet: POST /workspace/branch comes first")

func (r *request) commit(work *branch.Work, req bridgeapi.BranchRequest) error {
	if work == nil {
		return errNoBranch
	}
	return work.Commit(r.ctx, req.Title, req.Body)
}

func (r *request) openPullRequest(work *branch.Work, _ bridgeapi.BranchRequest) error {
	if work == nil {
		return errNoBranch
	}
	return work.Publish(r.ctx)
}
