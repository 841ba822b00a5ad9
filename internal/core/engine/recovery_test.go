package engine_test

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"reins/internal/core/credit"
	"reins/internal/core/engine"
	"reins/internal/core/run"
	"reins/internal/core/store"
	"reins/internal/core/store/storetest"
	"reins/internal/testkit/expect"
)

func TestARunResumesAfterAStop(t *testing.T) {
	each(t, engine.Options{}, func(t *testing.T, g *gateway) {
		p := g.begin("s", "first")
		g.submit("s", "second")
		step := run.NoticeStep(run.NoticeWarning, "step")
		step.Checkpoint = json.RawMessage(`{"turn":1}`)
		expect.OK(t, p.Record(p.ctx, step))
		p.Charge(run.Reservation{}, run.Usage{InputTokens: 3})
		p.StreamText("half")

		g = g.restart()
		p = g.next("first")
		expect.Same(t, []any{p.Resumed, string(p.Checkpoint)}, []any{true, `{"turn":1}`})
		p.Charge(run.Reservation{}, run.Usage{InputTokens: 4})
		p.reply("whole")
		expect.Same(t, g.next("second").Resumed, false)
		expect.Same(t, expect.Must(g.Session(g.ctx, "s")).Usage.InputTokens, 7)
		expect.Same(t, rest(g.follow(p.Run.ID, 0)), []string{"1 start", "2 step", "3 ^half", "4 resume", "5 ^whole", "6 end"})
		expect.Same(t, g.transcript("s"), []string{"first", "whole end", "second"})
	})
}

func TestDrain(t *testing.T) {
	each(t, engine.Options{Drain: time.Hour}, func(t *testing.T, g *gateway) {
		busy, idle, queued := g.begin("s", "busy"), g.begin("", "idle"), g.submit("s", "queued")
		idle.idle()
		lines := g.follow(idle.Run.ID, 0)
		expect.Same(t, receive(lines), "1 start")

		g.drain()
		receive(idle.ctx.Done())
		expect.Same(t, g.Ready(t.Context()), run.ErrStopping)
		g.refuses(engine.Request{Message: "late"}, run.CodeUnavailable)
		busy.reply("in time")
		g.stop()
		expect.Same(t, []run.State{g.state(busy.Run.ID), g.state(idle.Run.ID), g.state(queued)}, []run.State{run.Succeeded, run.WaitingApproval, run.Queued})
		expect.Same(t, rest(lines), []string{run.ErrStopping.Error()})
	})
}

func TestAStaleWorkerChangesNothing(t *testing.T) {
	each(t, engine.Options{}, func(t *testing.T, g *gateway) {
		old := g.begin("s", "hi")
		expect.Must(g.opts.Store.Release(g.ctx))
		expect.Same(t, errors.Is(old.Record(old.ctx, run.NoticeStep(run.NoticeWarning, "late")), store.ErrStale), true)
		g.next("hi").reply("bye")
		expect.Same(t, g.ends(old.Run.ID, run.Succeeded, "").Output, "bye")
		expect.Same(t, rest(g.follow(old.Run.ID, 0)), []string{"1 start", "2 resume", "3 ^bye", "4 end"})
	})
}

func TestAFailingDatabaseOnlyDelaysRuns(t *testing.T) {
	each(t, engine.Options{}, func(t *testing.T, g *gateway) {
		p, second, db := g.begin("s", "first"), g.submit("s", "second"), storetest.SQL(t, g.db)
		expect.Must(db.Exec(`ALTER TABLE sessions RENAME TO away`))
		g.refuses(engine.Request{Message: "refused"}, run.CodeStorage)
		p.reply("kept")
		expect.Same(t, strings.Contains(receive(g.logged), "the ledger is failing"), true)
		expect.Same(t, g.state(p.Run.ID), run.Running)

		expect.Must(db.Exec(`ALTER TABLE away RENAME TO sessions`))
		g.next("second").reply("too")
		g.ends(second, run.Succeeded, "")
		expect.Same(t, g.transcript("s"), []string{"first", "kept end", "second", "too end"})
	})
}

func TestAFaultyRuntimeFailsOnlyItsRun(t *testing.T) {
	each(t, engine.Options{}, func(t *testing.T, g *gateway) {
		for _, end := range []func(puppet) (run.Result, error){
			func(puppet) (run.Result, error) { panic("secret") },
			func(puppet) (run.Result, error) { return run.Result{}, errors.New("secret") },
			func(puppet) (run.Result, error) { return run.Result{Data: json.RawMessage("secret")}, nil },
			func(p puppet) (run.Result, error) {
				p.Charge(run.Reservation{}, run.Usage{CostUSD: math.Inf(1)})
				return run.Result{}, nil
			},
		} {
			p := g.begin("s", "hi")
			p.end <- func() (run.Result, error) { return end(p) }
			expect.Same(t, strings.Contains(g.ends(p.Run.ID, run.Failed, run.CodeInternal).Error.Message, "secret"), false)
			expect.Same(t, strings.Contains(receive(g.logged), p.Run.ID), true)
		}
	})
}

func TestAJournalIsInertOnceItsRunHasEnded(t *testing.T) {
	each(t, engine.Options{ConcurrentRuns: 1}, func(t *testing.T, g *gateway) {
		p := g.begin("", "first")
		p.reply("bye")
		next := g.begin("", "second")
		sub := g.Subscribe(p.Run.ID)
		defer sub.Close()
		p.StreamText("late")
		expect.Same(t, len(expect.Must(sub.Take())), 0)

		expect.Same(t, p.Idle(g.ctx, run.Running, func() error { return nil }) != nil, true)
		next.reply("")
		g.begin("", "the slot is still there")
	})
}

func TestACancelThatItsWorkerHasNotHeardOfStillBeatsAFailure(t *testing.T) {
	each(t, engine.Options{}, func(t *testing.T, g *gateway) {
		p := g.begin("s", "doomed")
		expect.Must(storetest.SQL(t, g.db).Exec(`UPDATE queue SET cancelled = 1`))
		p.end <- func() (run.Result, error) {
			return run.Result{Grade: &run.Grade{Class: credit.Failure}}, run.Errorf(run.CodeTimeout, "no callback")
		}
		expect.Same(t, g.ends(p.Run.ID, run.Cancelled, run.CodeCancelled).Score, nil)
	})
}

func TestACancelThatWasMissedIsHeardAtTheNextStep(t *testing.T) {
	each(t, engine.Options{}, func(t *testing.T, g *gateway) {
		p := g.begin("s", "doomed")
		expect.Must(storetest.SQL(t, g.db).Exec(`UPDATE queue SET cancelled = 1`))
		expect.OK(t, p.Record(p.ctx, run.NoticeStep(run.NoticeWarning, "step")))
		g.ends(p.Run.ID, run.Cancelled, run.CodeCancelled)
	})
}

func TestAStepThatMayHaveBeenStoredIsSeenThrough(t *testing.T) {
	each(t, engine.Options{}, func(t *testing.T, g *gateway) {
		p, db, recorded := g.begin("s", "hi"), storetest.SQL(t, g.db), make(chan error, 1)
		expect.Must(db.Exec(`ALTER TABLE events RENAME TO away`))
		ctx, giveUp := context.WithCancel(p.ctx)
		go func() { recorded <- p.Record(ctx, run.NoticeStep(run.NoticeWarning, "step")) }()
		expect.Contains(t, receive(g.logged), "the ledger is failing")
		giveUp()
		expect.Must(db.Exec(`ALTER TABLE away RENAME TO events`))
		expect.OK(t, receive(recorded))
	})
}

// Release does to a run what a crash does. Every other crash here comes while the run is working.
func TestARunThatOutwaitsManyCrashesIsNotGivenUp(t *testing.T) {
	each(t, engine.Options{}, func(t *testing.T, g *gateway) {
		p := g.begin("s", "hi")
		for range 8 {
			expect.Must(g.opts.Store.Release(g.ctx))
			g.next("hi").idle()
			expect.Must(g.opts.Store.Release(g.ctx))
			p = g.next("hi")
		}
		p.reply("bye")
		g.ends(p.Run.ID, run.Succeeded, "")
	})
}
