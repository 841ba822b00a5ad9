package run

import (
	"cmp"
	"slices"
)

// MaxDepth is how deeply subtasks may nest.
const MaxDepth = 3

// Parent holds the limits that a subtask inherits from the run that delegated it.
type Parent struct {
	RunID string `json:"run_id"`
	// USD and Tokens are the run's share of what its parent had left.
	USD    float64 `json:"usd"`
	Tokens int64   `json:"tokens"`
	// DailyUSD is the daily budget of the first ancestor, which pays for the subtask.
	DailyUSD *float64 `json:"daily_usd,omitempty"`
	DLP      DLP      `json:"dlp,omitempty"`
	// Audience names who reads the parent's conversation, and so the run's reply.
	Audience string `json:"audience,omitempty"`
	// Ancestors are the agents that delegated the work, the topmost first. Each one's policy
	// applies.
	Ancestors []Ancestor `json:"above"`
}

// Ancestor is an agent's policy and credit score at the time when it delegated.
type Ancestor struct {
	Agent  string `json:"agent"`
	Policy Policy `json:"policy,omitzero"`
	Score  int    `json:"score,omitempty"`
}

// Subtask is work that a run delegates to an agent.
type Subtask struct {
	// Key makes a repeat, after a crash, find the same run.
	Key            string
	Agent, Message string
	// FanOut is the number of parallel subtasks that share what is left of the budget.
	FanOut int
}

// Payer is the agent whose daily budget pays for the run.
func (r Run) Payer() string {
	if p := r.Options.Parent; p != nil && len(p.Ancestors) > 0 {
		return p.Ancestors[0].Agent
	}
	return r.Agent
}

// ChildLimits returns the limits for one of fanOut parallel subtasks. score is the delegating
// agent's credit score.
func (t Task) ChildLimits(fanOut, score int) (*Parent, error) {
	own, used := t.Agent.Budget.OrDefault(), t.Used()
	p := &Parent{
		RunID: t.Run.ID, DailyUSD: t.Agent.Budget.DailyUSD, DLP: t.Agent.DLP,
		USD:    max(0, min(*own.USD, *cmp.Or(own.ShareUSD, own.USD))-used.CostUSD) / float64(fanOut),
		Tokens: (own.Tokens - used.Tokens()) / int64(fanOut),
	}
	if t.Agent.Budget.USD != nil { // under a limit that the user set, a model with no price is refused
		p.DailyUSD = own.DailyUSD
	}
	if above := t.Run.Options.Parent; above != nil {
		p.Ancestors = slices.Clip(above.Ancestors)
	}
	p.Ancestors = append(p.Ancestors, Ancestor{Agent: t.Agent.ID, Policy: t.Agent.Policy, Score: score})
	switch {
	case len(p.Ancestors) > MaxDepth:
		return nil, Errorf(CodeForbidden, "work can be handed on only %d times", MaxDepth)
	case p.Tokens < 1:
		return nil, Errorf(CodeBudgetExceeded, "the run has no tokens left to share")
	}
	return p, nil
}

// WithParentLimits narrows an agent's budget and leak check to those of a parent, if there is one.
func (a Agent) WithParentLimits(p *Parent) Agent {
	if p == nil {
		return a
	}
	a.Budget.Tokens = min(a.Budget.OrDefault().Tokens, p.Tokens)
	a.Budget.ShareUSD = &p.USD
	a.Budget.DailyUSD = p.DailyUSD
	if a.DLP == DLPOff || p.DLP == DLPBlock {
		a.DLP = p.DLP
	}
	return a
}

// AtLeastAsStrictAs compares two sandboxes, ignoring their paths and limits.
func (s Sandbox) AtLeastAsStrictAs(other Sandbox) bool {
	return other.Off || !s.Off && (other.Network || !s.Network)
}
