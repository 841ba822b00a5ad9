package bridge

import (
	"reins/internal/core/run"
	"reins/internal/host/branch"
)

// agent returns the lease's agent, whose workspace is its branch's once it has one.
func (l *Lease) agent() run.Agent {
	if work := l.Work(); work != nil {
		return work.Agent
	}
	return l.task.Agent
}

// Work returns the branch that the agent has begun, or nil. Whoever opened the
// lease closes it.
func (l *Lease) Work() *branch.Work {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.work
}

// BranchAnswer is the answer of the routes of a branch.
type BranchAnswer struct {
	OK bool `json:"ok"`
	branch.Status
}

// BranchRequest is their body.
type BranchRequest struct {
	Title string `json:"title"`
	Body  string `json:"body"`
}

// onBranch serves one of them. They go one at a time, and never beside a command,
// which could change the tree between a commit's check and its push.
func onBranch(do func(*call, *branch.Work, BranchRequest) error) func(*call) error {
	return func(c *call) error {
		var req BranchRequest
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
		return c.json(BranchAnswer{true, c.Work().Status})
	}
}

func (c *call) beginBranch(work *branch.Work, _ BranchRequest) (err error) {
	if work == nil {
		work, err = c.bridge.Branches.Begin(c.ctx, c.task, c.Repo)
		c.Lease.mu.Lock()
		defer c.Lease.mu.Unlock()
		c.work = work
	}
	return err
}

var errNoBranch = run.Errorf(run.CodeInvalid, "there is no branch yet: POST /workspace/branch comes first")

func (c *call) commit(work *branch.Work, req BranchRequest) error {
	if work == nil {
		return errNoBranch
	}
	return work.Commit(c.ctx, req.Title, req.Body)
}

func (c *call) openPullRequest(work *branch.Work, _ BranchRequest) error {
	if work == nil {
		return errNoBranch
	}
	return work.Publish(c.ctx)
}
