package run

import (
	"cmp"
	"slices"
)

// MaxDepth is how many times work may be handed on.
const MaxDepth = 3

// Parent is what binds a run to the run that handed it its work.
type Parent struct {
	RunID string `json:"run_id"`
	// USD and Tokens are the run's share of what its parent had left.
	USD    float64 `json:"usd"`
	Tokens int64   `json:"tokens"`
	// DailyUSD is the limit on the day of the first of Above, which pays.
	DailyUSD *float64 `json:"daily_usd,omitempty"`
	DLP      DLP      `json:"dlp,omitempty"`
	// Audience names who reads the parent's conversation, and so the run's reply.
	Audience string `json:"audience,omitempty"`
	// Ancestors are the agents that the work came through. The policy of each holds.
	Ancestors []Ancestor `json:"above"`
}

// Ancestor is an agent as it stood when it handed work on.
type Ancestor struct {
	Agent  string `json:"agent"`
	Policy Policy `json:"policy,omitzero"`
	Score  int    `json:"score,omitempty"`
}

// Subtask is work that one run hands to an agent.
type Subtask struct {
	// Key makes a repeat, after a crash, find the same run.
	Key            string
	Agent, Message string
	// FanOut is the number of errands that share what is left of the budget.
	FanOut int
}

// Payer is the agent on whose day the run's spending counts.
func (r Run) Payer() string {
	if p := r.Options.Parent; p != nil && len(p.Ancestors) > 0 {
		return p.Ancestors[0].Agent
	}
	return r.Agent
}

// ChildLimits returns what binds one of several runs that a task hands work to.
func (t Task) ChildLimits(fanOut, score int) (*Parent, error) {
	own, used := t.Agent.Budget.OrDefault(), t.Used()
	p := &Parent{
		RunID: t.Run.ID, DailyUSD: t.Agent.Budget.DailyUSD, DLP: t.Agent.DLP,
		USD:    max(0, min(*own.USD, *cmp.Or(own.ShareUSD, own.USD))-used.CostUSD) / float64(fanOut),
		Tokens: (own.Tokens - used.Tokens()) / int64(fanOut),
	}
	if t.Agent.Budget.USD != nil { // any limit that a user has set refuses a model with no price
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

// Under returns the settings with which an agent works for a parent, if it has one.
func (a Agent) Under(p *Parent) Agent {
	if p == nil {
		return a
	}
	a.Budget.Tokens, a.Budget.ShareUSD, a.Budget.DailyUSD = min(a.Budget.OrDefault().Tokens, p.Tokens), &p.USD, p.DailyUSD
	if a.DLP == DLPOff || p.DLP == DLPBlock {
		a.DLP = p.DLP
	}
	return a
}

// Confines reports whether a sandbox is at least as closed as another, but for its paths.
func (s Sandbox) Confines(other Sandbox) bool {
	return other.Off || !s.Off && (other.Network || !s.Network)
}
