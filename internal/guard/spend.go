package guard

import (
	"cmp"
	"context"
	"errors"
	"time"

	"reins/internal/guard/budget"
	"reins/internal/run"
)

// Admit implements run.Guard. It looks again at intervals while it waits, since
// the calls that it waits for may be any run's.
func (p *pass) Admit(ctx context.Context, call run.Call) (run.Hold, error) {
	for delay := 20 * time.Millisecond; ; delay = min(2*delay, time.Second) {
		hold := run.Hold{ID: run.NewID(), Model: call.Model, Day: run.DayOf(time.Now())}
		var refusal error
		err := p.Reserve(ctx, hold.Day, func(s run.Spending) *run.Hold {
			if hold.Usage, refusal = budget.Decide(p.agent.Budget, call, s); refusal != nil {
				return nil
			}
			return &hold
		})
		switch {
		case err != nil:
			return hold, err
		case refusal == nil:
			p.warnIfUnpriced(ctx, call)
			return hold, nil
		case !errors.Is(refusal, budget.ErrHeld):
			return hold, cmp.Or(p.audit(ctx, run.AuditEntry{Kind: run.AuditBudget, Decision: string(run.Deny), Reason: refusal.Error()}), refusal)
		}
		select {
		case <-ctx.Done():
			return hold, context.Cause(ctx)
		case <-time.After(delay):
		}
	}
}

func (p *pass) warnIfUnpriced(ctx context.Context, call run.Call) {
	if call.Cost != nil {
		return
	}
	if _, warned := p.unpriced.LoadOrStore(call.Model, nil); !warned {
		warning := "model " + call.Model.Name + " has no known price, so only budget.tokens limits it: give it a price in the config"
		p.Log.Warn(warning)
		_ = p.Record(ctx, run.NoticeStep(run.NoticeWarning, warning)) // the next step meets the same failure
	}
}
