package store_test

import (
	"testing"

	"reins/internal/core/run"
	"reins/internal/core/store"
	"reins/internal/testkit/expect"
)

func TestARunTakesOneCallback(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		ctx := t.Context()
		put := func(id, output string, want store.CallbackStatus) {
			t.Helper()
			expect.Same(t, expect.Must(l.PutCallback(ctx, id, run.Callback{Output: output}, nil)), want)
		}
		answered, closed, cancelled := l.start("a", "a").Run.ID, l.start("b", "b").Run.ID, l.start("c", "c").Run.ID
		put(l.accept("d", "d").ID, "x", store.NotClaimed)

		put(answered, "first", store.Accepted)
		put(answered, "second", store.Duplicate)
		expect.Same(t, expect.Must(l.CloseCallback(ctx, answered)), &run.Callback{Output: "first"})

		expect.Same(t, expect.Must(l.CloseCallback(ctx, closed)), nil)
		expect.Must(l.Cancel(ctx, cancelled, nil))
		for _, id := range []string{closed, cancelled} {
			put(id, "first", store.Late)
			put(id, "second", store.Late)
			expect.Same(t, expect.Must(l.CloseCallback(ctx, id)), nil)
			expect.Same(t, expect.Must(l.Callback(ctx, id)), &run.Callback{Output: "first", Late: true})
		}
	})
}

func TestUndispatchedRuns(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		ctx := t.Context()
		first, taken := l.start("a", "a").Run, l.start("b", "b")
		l.start("agent:other:c", "c")
		last := l.start("d", "d").Run
		expect.Same(t, expect.Must(l.UndispatchedBefore(ctx, last)), taken.Run.ID)
		expect.Must(l.Record(ctx, taken, store.Progress{State: run.Running, Step: run.Step{Events: []run.Event{run.NewEvent(run.StreamDispatch, run.Dispatch{Delivered: true})}}}))
		expect.Same(t, expect.Must(l.UndispatchedBefore(ctx, last)), first.ID)
		expect.Same(t, expect.Must(l.UndispatchedBefore(ctx, first)), "")
		expect.Same(t, []bool{expect.Must(l.Dispatched(ctx, first.ID)), expect.Must(l.Dispatched(ctx, taken.Run.ID))}, []bool{false, true})
	})
}
