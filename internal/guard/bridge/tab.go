package bridge

import (
	"context"
	"sync"
	"time"

	"reins/internal/core/run"
)

const (
	// batchWindow is how long a batch accepts calls.
	tabLife = 100 * time.Millisecond
	// Batching starts when rapidCalls calls arrive within one batchWindow. A batch is sized for at
	// most maxBatchCalls.
	rapidCalls, maxTabCalls = 8, 1024
)

// batchGate is a lease's run.ModelGate. Each budget reservation is written to disk before its call
// is made, which costs an fsync. When an agent calls rapidly, the gate makes one reservation for a
// batch of calls and charges them together.
//
// Every call is still covered by a stored reservation. A crash can cost the run a whole batch,
// which package budget limits to an eighth of the remaining budget.
type tabs struct {
	run.ModelGate
	// store writes the pending charges to the store.
	store func()

	// reserving is a lock that is held while a reservation is made. It is a channel so that waiting
	// can be cancelled.
	opening chan struct{}
	// timers counts the batch timers that have neither finished nor been stopped.
	closing sync.WaitGroup

	mu     sync.Mutex
	open   *batchReservation
	byID   map[string]*batchReservation
	recent int // calls that found no room in a batch, counted from since
	since  time.Time
}

// batchReservation is a reservation that several calls share.
type batchReservation struct {
	hold run.Reservation
	// used is the usage of the finished calls, and inFlight the worst case of the unfinished ones.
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
		// Carry the call rate over, so that the next call opens a new batch at once.
		ts.recent = t.hold.Calls
		ts.since = time.Now()
		ts.close(t)
		ts.mu.Unlock()
		ts.store()
	})
	hold.Usage = worst
	return hold, nil
}

// joinBatch adds a call to the open batch, if the call's worst case fits.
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

// close stops a batch from accepting calls, and charges it if none is in flight. Otherwise the last
// call's Charge closes it again. The caller holds g.mu.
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

// end charges the open batch. No call may be in flight.
func (ts *tabs) end() {
	ts.mu.Lock()
	ts.close(ts.open)
	ts.mu.Unlock()
	ts.closing.Wait()
}
