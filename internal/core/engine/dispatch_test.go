package engine_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"reins/internal/core/engine"
	"reins/internal/core/run"
	"reins/internal/testkit/expect"
)

func TestEachSessionKeepsItsOrder(t *testing.T) {
	each(t, engine.Options{ConcurrentRuns: 3}, func(t *testing.T, g *gateway) {
		var want []string
		var last [5]run.Run
		for i := range 8 {
			message := strconv.Itoa(i)
			want = append(want, message, message+" end")
			var wg sync.WaitGroup
			for s := range last {
				wg.Go(func() {
					last[s], _, _ = g.Submit(g.ctx, engine.Request{SessionKey: fmt.Sprint("agent:echo:", s), Message: message})
				})
			}
			wg.Wait()
		}
		for _, r := range last {
			g.ends(r.ID, run.Succeeded, "")
			expect.Same(t, g.transcript(r.SessionKey), want)
		}
	})
}

func TestGlobalLimit(t *testing.T) {
	each(t, engine.Options{ConcurrentRuns: 2}, func(t *testing.T, g *gateway) {
		a := g.begin("", "a")
		g.begin("", "b")
		g.submit("", "c")
		d := g.submit("", "d")
		a.reply("")
		g.next("c")
		expect.Same(t, g.state(d), run.Queued)
		expect.Same(t, g.Load(), engine.Load{Queued: 1, Working: 2})
	})
}

func TestAgentLimit(t *testing.T) {
	each(t, engine.Options{}, func(t *testing.T, g *gateway) {
		expect.Must(g.opts.Agents.Create(g.ctx, run.Agent{ID: "narrow", ConcurrentRuns: 1}))
		g.begin("agent:narrow:a", "a")
		b := g.submit("agent:narrow:b", "b")
		g.begin("", "another agent's")
		expect.Same(t, g.state(b), run.Queued)

		expect.Must(g.opts.Agents.Update(g.ctx, "narrow", func(a run.Agent) (run.Agent, error) { a.ConcurrentRuns = 2; return a, nil }))
		g.next("b")
	})
}

func TestAnIdleRunHoldsItsSessionButNoSlot(t *testing.T) {
	each(t, engine.Options{ConcurrentRuns: 1}, func(t *testing.T, g *gateway) {
		a := g.begin("s", "a")
		behind := g.submit("s", "behind")
		wakeOne, wakeOther := a.idle(), a.idle()
		b := g.begin("", "b")
		expect.OK(t, receive(wakeOne()))
		expect.Same(t, g.Load(), engine.Load{Queued: 1, Working: 1, Waiting: 1})

		back := wakeOther()
		expect.Same(t, g.state(a.Run.ID), run.WaitingApproval)
		b.reply("")
		expect.OK(t, receive(back))
		expect.Same(t, []run.State{g.state(a.Run.ID), g.state(behind)}, []run.State{run.Running, run.Queued})
	})
}

func TestTheTimeoutIsPausedWhileIdle(t *testing.T) {
	each(t, engine.Options{}, func(t *testing.T, g *gateway) {
		brief := run.Options{Timeout: run.Duration(time.Second)}
		g.send(engine.Request{Message: "idle", Options: brief})
		idle := g.next("idle")
		wake := idle.idle()
		// A later run with the same timeout is the clock.
		g.ends(g.send(engine.Request{Message: "busy", Options: brief}), run.Failed, run.CodeTimeout)
		expect.OK(t, idle.ctx.Err())
		wake()
		g.ends(idle.Run.ID, run.Failed, run.CodeTimeout)
	})
}

func TestCancel(t *testing.T) {
	each(t, engine.Options{}, func(t *testing.T, g *gateway) {
		running, queued := g.begin("s", "running"), g.submit("s", "queued")
		g.submit("s", "idle")
		expect.Same(t, expect.Must(g.Cancel(g.ctx, queued)).State, run.Cancelled)
		expect.Same(t, rest(g.follow(queued, 0)), []string{"1 end"})

		running.StreamText("so far")
		expect.Must(g.Cancel(g.ctx, running.Run.ID))
		expect.Same(t, g.ends(running.Run.ID, run.Cancelled, run.CodeCancelled).Output, "so far")

		idle := g.next("idle")
		idle.idle()
		expect.Must(g.Cancel(g.ctx, idle.Run.ID))
		g.ends(idle.Run.ID, run.Cancelled, run.CodeCancelled)
		expect.Same(t, g.transcript("s"), []string{"running", "so far cancelled", "idle", "cancelled"})

		_, err := g.Cancel(g.ctx, "nothing")
		expect.Same(t, run.CodeOf(err), run.CodeNotFound)
		g.stop()
		expect.Same(t, g.Load(), engine.Load{})
	})
}

func TestCancelRacingTheStartEndsARunOnce(t *testing.T) {
	each(t, engine.Options{}, func(t *testing.T, g *gateway) {
		for range 20 {
			id := g.submit("", "hi")
			expect.Must(g.Cancel(g.ctx, id))
			g.ends(id, run.Cancelled, run.CodeCancelled)
		}
		g.stop()
		expect.Same(t, g.Load(), engine.Load{})
	})
}

func TestOnDemandWorksOnlyForWhoeverWaits(t *testing.T) {
	each(t, engine.Options{OnDemand: true}, func(t *testing.T, g *gateway) {
		other, ahead := g.submit("agent:echo:other", "hi"), g.submit("agent:echo:s", "hi")
		g.ends(g.submit("agent:echo:s", "hi"), run.Succeeded, "")
		expect.Same(t, []run.State{g.state(other), g.state(ahead)}, []run.State{run.Queued, run.Succeeded})
	})
}

func TestASleepingRunHasNoSlotAndNoClockRunning(t *testing.T) {
	each(t, engine.Options{ConcurrentRuns: 1}, func(t *testing.T, g *gateway) {
		brief := run.Options{Timeout: run.Duration(time.Second)}
		g.send(engine.Request{Message: "sleeper", Options: brief})
		p := g.next("sleeper")
		expect.OK(t, p.Record(p.ctx, run.Step{Checkpoint: []byte(`"here"`)}))
		until, rouse := context.WithCancel(p.ctx)
		p.end <- func() (run.Result, error) {
			return run.Result{}, p.Idle(p.ctx, run.Running, func() error { return run.Sleep{Until: until} })
		}
		// A later run with the same timeout is the clock.
		clock := g.send(engine.Request{Message: "first clock", Options: brief})
		g.next("first clock")
		rouse()
		p = g.next("sleeper")
		expect.Same(t, string(p.Checkpoint), `"here"`)
		g.ends(clock, run.Failed, run.CodeTimeout)
		g.ends(g.send(engine.Request{Message: "second clock", Options: brief}), run.Failed, run.CodeTimeout)
		expect.OK(t, p.Idle(p.ctx, run.Running, func() error { return nil }))
		p.reply("rested")
		g.ends(p.Run.ID, run.Succeeded, "")
	})
}
