package bridge

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"

	"reins/internal/core/run"
	"reins/internal/guard/budget"
	"reins/internal/testkit/expect"
)

// memoryGate is a run.ModelGate with a real budget. It keeps in memory what the store would keep on
// disk.
type books struct {
	run.ModelGate
	budget run.Budget

	mu           sync.Mutex
	holds        map[string]int64
	held, spent  int64
	made, billed int
}

func (b *books) Admit(_ context.Context, call run.Call) (run.Reservation, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	u, err := budget.Decide(b.budget, call, run.Spending{Run: run.Amount{Tokens: b.spent}, RunHeld: run.Amount{Tokens: b.held}})
	hold := run.Reservation{ID: run.NewID(), Model: call.Model, Usage: u}
	if err == nil {
		b.holds[hold.ID] = u.Tokens()
		b.held += u.Tokens()
		b.made++
	}
	return hold, err
}

func (b *books) Charge(hold run.Reservation, used run.Usage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held -= b.holds[hold.ID]
	b.spent += used.Tokens()
	b.billed += max(1, hold.Calls)
	delete(b.holds, hold.ID)
}

func TestRapidCallsShareHoldsAndAreEachCoveredAndCharged(t *testing.T) {
	for _, limit := range []int64{1 << 40, 300_000} {
		b := &books{budget: run.Budget{Tokens: limit}, holds: map[string]int64{}}
		ts := newTabs(b, func() {})
		var exposed, used int64 // guarded by b.mu
		var calls int
		var callers sync.WaitGroup
		for seed := range uint64(8) {
			callers.Go(func() {
				random := rand.New(rand.NewPCG(seed, 0))
				for range 500 {
					call := run.Call{InputTokens: 1 + random.IntN(100), MinOutput: 100, MaxOutput: 100}
					hold, err := ts.Admit(t.Context(), call)
					if err != nil {
						continue
					}
					cost := run.Usage{InputTokens: int64(call.InputTokens), OutputTokens: random.Int64N(101)}
					b.mu.Lock()
					// A crash here would charge every reservation, and their sum must cover what
					// the provider can bill.
					exposed += hold.Usage.Tokens()
					if exposed > b.held+b.spent || b.held+b.spent > limit {
						t.Errorf("%d could be billed, with %d on disk and a limit of %d", exposed, b.held+b.spent, limit)
					}
					exposed = exposed - hold.Usage.Tokens() + cost.Tokens()
					used += cost.Tokens()
					calls++
					b.mu.Unlock()
					ts.Charge(hold, cost)
				}
			})
		}
		callers.Wait()
		ts.end()
		expect.Equal(t, "tokens charged", b.spent, used)
		expect.Equal(t, "calls charged", b.billed, calls)
		expect.Equal(t, "holds left", len(b.holds), 0)
		expect.Equal(t, "fewer holds than calls", b.made < calls, true)
	}
}

func TestACallAtAnOrdinaryPaceHasAHoldOfItsOwn(t *testing.T) {
	b := &books{holds: map[string]int64{}}
	ts := newTabs(b, func() {})
	for range rapidCalls - 1 {
		hold, err := ts.Admit(t.Context(), run.Call{InputTokens: 10, MinOutput: 100, MaxOutput: 100})
		expect.OK(t, err)
		expect.Equal(t, "held", b.held, 110)
		ts.Charge(hold, run.Usage{InputTokens: 10})
	}
}
