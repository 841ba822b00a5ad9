package store_test

import (
	"encoding/json"
	"errors"
	"math"
	"sync"
	"testing"
	"time"

	"reins/internal/core/run"
	"reins/internal/core/store"
	"reins/internal/testkit/expect"
)

func TestClaimsKeepSessionOrderAndLimits(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		for _, r := range [][2]string{{"agent:z:1", "z1"}, {"agent:z:1", "z1 again"}, {"agent:z:2", "z2"}, {"agent:a:1", "a1"}, {"agent:a:2", "a2"}} {
			l.accept(r[0], r[1])
		}
		first := l.claim(store.Capacity{Total: 2, Agents: map[string]int{"z": 1}}, "z1", "a1")
		l.claim(store.Capacity{Total: 9, Sessions: []string{}})
		l.claim(store.Capacity{Total: 9, Sessions: []string{"agent:z:1", "agent:a:2"}}, "a2")
		l.claim(plenty, "z2")
		l.finish(first[0])
		l.reopen().claim(plenty, "z1 again")
	})
}

func TestReleaseMakesAClaimStale(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		ctx := t.Context()
		old, kept := l.start("a", "old"), l.start("b", "kept")
		p := notice("one")
		p.Checkpoint, p.Worked, p.Usage = json.RawMessage(`{"turn":3}`), time.Minute, run.Usage{InputTokens: 7}
		expect.Must(l.Record(ctx, old, p))

		c := l.claim(store.Capacity{Total: 9, Active: map[string]bool{kept.Run.ID: true}}, "old")[0]
		expect.Same(t, []any{c.Resumed, string(c.Checkpoint), c.Worked, c.Run.Usage, c.Opened.Seq}, []any{true, `{"turn":3}`, time.Minute, p.Usage, int64(3)})
		_, err := l.Record(ctx, old, notice("late"))
		is(t, err, store.ErrStale)
		_, err = l.Finish(ctx, old, store.Ending{Run: old.Run})
		is(t, err, store.ErrStale)

		expect.Same(t, l.finish(c).Events[0].Seq, 4)
		_, err = l.Finish(ctx, c, store.Ending{Run: c.Run})
		is(t, err, store.ErrStale)
		expect.Same(t, len(expect.Must(l.History(ctx, c.Run.SessionID))), 1)
		l.finish(kept)
	})
}

func TestAnUnconfirmedStepIsStoredOnce(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		c := l.start("a", "hi")
		unaware, p := *c, notice("one")
		first := expect.Must(l.Record(t.Context(), c, p))
		expect.Same(t, expect.Must(l.Record(t.Context(), &unaware, p)), first)
		expect.Same(t, expect.Must(l.Record(t.Context(), &unaware, notice("two")))[0].Seq, 3)
	})
}

func TestCancel(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		cancel := func(id string) store.Ending {
			return expect.Must(l.Cancel(t.Context(), id, func(r run.Run) run.Run { r.State = run.Cancelled; return r }))
		}
		c, second := l.start("a", "first"), l.accept("a", "second")
		l.accept("a", "third")
		expect.Same(t, len(cancel(second.ID).Events), 1)
		expect.Same(t, len(cancel(second.ID).Events), 0)
		l.claim(plenty) // the first still holds the session

		expect.Same(t, cancel(c.Run.ID).Run.State, run.Running)
		l = l.reopen()
		expect.Must(l.Release(t.Context()))
		c = l.claim(plenty, "first")[0]
		expect.Same(t, c.Cancelled, true)
		l.finish(c)
		l.claim(plenty, "third")
	})
}

func TestAMalformedStepIsRefusedAndHarmsNothing(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		c, broken := l.start("a", "hi"), json.RawMessage(`{"a":`)
		for _, p := range []store.Progress{
			{Step: run.Step{Checkpoint: broken}},
			{Step: run.Step{Events: []run.Event{{Stream: run.StreamTool, Data: broken}}}},
			{Step: run.Step{Messages: []run.Message{{Blocks: []run.Block{{Input: broken}}}}}},
			{Usage: run.Usage{CostUSD: math.NaN()}},
		} {
			_, err := l.Record(t.Context(), c, p)
			expect.Same(t, run.CodeOf(err), run.CodeInternal) // trying again would not help
		}
		expect.Must(l.Release(t.Context()))
		expect.Same(t, l.claim(plenty, "hi")[0].Opened.Seq, 2)
	})
}

func TestOneBadWriteSparesItsBatch(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		taken, no := l.accept("a", "taken"), errors.New("no")
		var wg sync.WaitGroup
		for i := range 60 {
			wg.Go(func() {
				a := acceptance("b", "hi")
				switch i % 3 {
				case 1:
					a.Build = func(run.Session) (run.Run, error) { return run.Run{}, no }
				case 2: // fails on the run's id, having stored its file
					a.Files = []run.File{run.NewFile("f", "", []byte("x"))}
					a.Build = func(run.Session) (run.Run, error) { return taken, nil }
				}
				if _, fresh, err := l.Accept(t.Context(), a); fresh != (i%3 == 0) || fresh != (err == nil) || i%3 == 1 && !errors.Is(err, no) {
					t.Errorf("write %d: fresh %v, %v", i, fresh, err)
				}
			})
		}
		wg.Wait()
		expect.Same(t, []int{l.count("runs"), l.count("queue"), l.count("files")}, []int{21, 21, 0})
	})
}
