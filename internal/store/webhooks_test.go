package store_test

import (
	"testing"

	"reins/internal/run"
	"reins/internal/store"
)

func TestARunTakesOneCallback(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		ctx := t.Context()
		put := func(id, output string, want store.Receipt) {
			t.Helper()
			equal(t, must(l.PutCallback(ctx, id, run.Callback{Output: output}, nil)), want)
		}
		answered, closed, cancelled := l.start("a", "a").Run.ID, l.start("b", "b").Run.ID, l.start("c", "c").Run.ID
		put(l.accept("d", "d").ID, "x", store.NotClaimed)

		put(answered, "first", store.Accepted)
		put(answered, "second", store.Duplicate)
		equal(t, must(l.CloseCallback(ctx, answered)), &run.Callback{Output: "first"})

		equal(t, must(l.CloseCallback(ctx, closed)), nil)
		must(l.Cancel(ctx, cancelled, nil))
		for _, id := range []string{closed, cancelled} {
			put(id, "first", store.Late)
			put(id, "second", store.Late)
			equal(t, must(l.CloseCallback(ctx, id)), nil)
			equal(t, must(l.Callback(ctx, id)), &run.Callback{Output: "first", Late: true})
		}
	})
}

func TestUndispatchedRuns(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		ctx := t.Context()
		first, taken := l.start("a", "a").Run, l.start("b", "b")
		l.start("agent:other:c", "c")
		last := l.start("d", "d").Run
		equal(t, must(l.UndispatchedBefore(ctx, last)), taken.Run.ID)
		must(l.Record(ctx, taken, store.Progress{State: run.Running, Step: run.Step{Events: []run.Event{run.NewEvent(run.StreamDispatch, run.Dispatch{Delivered: true})}}}))
		equal(t, must(l.UndispatchedBefore(ctx, last)), first.ID)
		equal(t, must(l.UndispatchedBefore(ctx, first)), "")
		equal(t, []bool{must(l.Dispatched(ctx, first.ID)), must(l.Dispatched(ctx, taken.Run.ID))}, []bool{false, true})
	})
}
