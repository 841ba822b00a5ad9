package guard

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"reins/internal/core/run"
)

// extension is the one chance of an attended run to go on past its limits, for as much again.
type extension struct {
	mu      sync.Mutex // held while the person is asked, so that parallel calls share the question
	asked   bool
	granted atomic.Bool
}

// doubled returns a budget with twice the limits on one run. The daily limit stays.
func doubled(b run.Budget) run.Budget {
	usual := b.OrDefault()
	b.Tokens = 2 * min(usual.Tokens, run.MaxTokens)
	b.Turns = 2 * min(usual.Turns, 1<<30)
	b.ExtraUSD = *usual.USD
	return b
}

// budget returns the run's limits as they are now.
func (g *runGuard) budget() run.Budget {
	if g.extension.granted.Load() {
		return doubled(g.agent.Budget)
	}
	return g.agent.Budget
}

// extend asks the person who follows the run whether it may go on. It asks only once, even across
// a restart.
func (g *runGuard) extend(ctx context.Context) error {
	e := &g.extension
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.asked || !g.run.Options.Attended {
		return nil
	}
	b := g.agent.Budget.OrDefault()
	i := run.Intent{Action: run.ActionExtendBudget, Summary: fmt.Sprintf("go on, for up to another $%v and %d turns", *b.USD, b.Turns)}
	reason := "The run has reached its budget, having spent " + g.Used().FormatCost() + ". Otherwise it stops here."
	_, err := g.ask(ctx, "budget", i, grant{Question: run.Question{Reason: reason}})
	if err != nil && run.CodeOf(err) != run.CodeDenied {
		return err
	}
	e.asked = true
	e.granted.Store(err == nil)
	return nil
}

// CheckTurns implements run.Guard.
func (g *runGuard) CheckTurns(ctx context.Context, taken int) error {
	if taken >= g.budget().OrDefault().Turns && taken < doubled(g.agent.Budget).Turns {
		if err := g.extend(ctx); err != nil {
			return err
		}
	}
	if limit := g.budget().OrDefault().Turns; taken >= limit {
		return run.Errorf(run.CodeBudgetExceeded, "the run used its %d turns: ask for less at a time, or raise budget.turns", limit)
	}
	return nil
}
