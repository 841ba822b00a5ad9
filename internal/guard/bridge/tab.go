package bridge

import (
	"context"
	"sync"
	"time"

	"reins/internal/core/run"
)

const (
	// tabLife is how long calls may be put on one tab.
	tabLife = 100 * time.Millisecond
	// Calls share holds once this many have come in a tabLife, and up to maxTabCalls at a time.
	rapidCalls, maxTabCalls = 8, 1024
)

// tabs is a lease's run.ModelGate. A hold is on disk before its call is made, which
// costs an fsync. An agent whose calls come faster than that has a hold made for many
// of them, its tab, and is charged for them together. No call is ever without a hold,
// and a crash can cost the run a whole tab, which the budget keeps to an eighth of what was left.
type tabs struct {
	run.ModelGate
	// store stores what has been charged.
	store func()

	// opening is held while a hold is being made.
	opening chan struct{}
	// closing counts the tabs whose time has yet to come.
	closing sync.WaitGroup

	mu     sync.Mutex
	open   *batchReservation
	byID   map[string]*batchReservation
	recent int // calls that found no room in a batch, counted from since
	since  time.Time
}

type batchReservation struct {
	hold run.Reservation
	// used is by the calls that have ended, and out the most that those under way may use.
	used, out run.Usage
	calls     int
	timer     *time.Timer
}

func newTabs(gate run.ModelGate, store func()) *tabs {
	return &tabs{ModelGate: gate, store: store, opening: make(chan struct{}, 1), byID: map[string]*batchReservation{}}
}

// Admit implements run.ModelGate.
func (ts *tabs) Admit(ctx context.Context, call run.Call) (run.Reservation, error) {
	worst := call.Worst(call.MaxOutput)
	if hold, ok := ts.draw(call.Model, worst); ok {
		return hold, nil
	}
	ts.mu.Lock()
	if time.Since(ts.since) > tabLife {
		ts.recent = 0
		ts.since = time.Now()
	}
	ts.recent++
	ts.mu.Unlock()
	select {
	case ts.opening <- struct{}{}:
		defer func() { <-ts.opening }()
	case <-ctx.Done():
		return run.Reservation{}, context.Cause(ctx)
	}
	if hold, ok := ts.draw(call.Model, worst); ok {
		return hold, nil
	}
	ts.mu.Lock()
	if ts.recent >= rapidCalls {
		call.Times = min(4*ts.recent, maxTabCalls)
	}
	ts.close(ts.open)
	ts.mu.Unlock()
	hold, err := ts.ModelGate.Admit(ctx, call)
	if err != nil || hold.Usage.OutputTokens <= worst.OutputTokens {
		return hold, err
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := &batchReservation{hold: hold, out: worst, calls: 1}
	ts.open = t
	ts.byID[hold.ID] = t
	ts.closing.Add(1)
	t.timer = time.AfterFunc(tabLife, func() {
		defer ts.closing.Done()
		ts.mu.Lock()
		// The pace is carried over, so that the next tab is made at once.
		ts.recent = t.hold.Calls
		ts.since = time.Now()
		ts.close(t)
		ts.mu.Unlock()
		ts.store()
	})
	hold.Usage = worst
	return hold, nil
}

// draw puts a call on the open tab, if it fits.
func (ts *tabs) draw(model run.ModelRef, worst run.Usage) (hold run.Reservation, ok bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.open
	if t == nil || t.hold.Model != model {
		return hold, false
	}
	if total := t.used.Add(t.out).Add(worst); total.Tokens() > t.hold.Usage.Tokens() || total.CostUSD > t.hold.Usage.CostUSD {
		return hold, false
	}
	t.out = t.out.Add(worst)
	t.calls++
	hold = t.hold
	hold.Usage = worst
	return hold, true
}

// Charge implements run.ModelGate.
func (ts *tabs) Charge(hold run.Reservation, used run.Usage) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.byID[hold.ID]
	if t == nil {
		ts.ModelGate.Charge(hold, used)
		return
	}
	t.used = t.used.Add(used)
	t.out = t.out.Beyond(hold.Usage)
	t.calls--
	if used != (run.Usage{}) {
		t.hold.Calls++
	}
	if t != ts.open {
		ts.close(t)
	}
}

// close takes no more calls on a tab, and charges it once none is under way. The caller holds ts.mu.
func (ts *tabs) close(t *batchReservation) {
	if t == nil || ts.byID[t.hold.ID] == nil {
		return
	}
	if t == ts.open {
		ts.open = nil
	}
	if t.timer.Stop() {
		ts.closing.Done()
	}
	if t.calls == 0 {
		delete(ts.byID, t.hold.ID)
		ts.ModelGate.Charge(t.hold, t.used)
	}
}

// end charges what is left. No call is under way.
func (ts *tabs) end() {
	ts.mu.Lock()
	ts.close(ts.open)
	ts.mu.Unlock()
	ts.closing.Wait()
}
