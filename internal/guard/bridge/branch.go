package bridge

import (
	"reins/internal/core/run"
	"reins/internal/host/branch"
	"reins/internal/wire/bridgeapi"
)

// agent returns the lease's agent. Once the agent has begun a branch, its workspace is the branch's
// tree.
func (l *Lease) agent() run.Agent {
	if work := l.Work(); work != nil {
		return work.Agent
	}
	return l.task.Agent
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
func onBranch(do func(*call, *branch.Work, bridgeapi.BranchRequest) error) func(*call) error {
	return func(c *call) error {
		var req bridgeapi.BranchRequest
		if len(c.body) > 0 {
			if err := run.Decode(c.body, &req); err != nil {
				return err
			}
		}
		c.tree.Lock()
		defer c.tree.Unlock()
		if err := do(c, c.Work(), req); err != nil {
			c.refuse(err)
			return err
		}
		return c.json(bridgeapi.BranchAnswer{OK: true, Status: c.Work().Status})
	}
}

func (c *call) beginBranch(work *branch.Work, _ bridgeapi.BranchRequest) (err error) {
	if work == nil {
		work, err = c.bridge.Branches.Begin(c.ctx, c.task, c.Repo)
		c.Lease.mu.Lock()
		defer c.Lease.mu.Unlock()
		c.work = work
	}
	return err
}

var errNoBranch = run.Errorf(run.CodeInvalid, "there is no branch yet: POST /workspace/branch comes first")

func (c *call) commit(work *branch.Work, req bridgeapi.BranchRequest) error {
	if work == nil {
		return errNoBranch
	}
	return work.Commit(c.ctx, req.Title, req.Body)
}

func (c *call) openPullRequest(work *branch.Work, _ bridgeapi.BranchRequest) error {
	if work == nil {
		return errNoBranch
	}
	return work.Publish(c.ctx)
}
