package cron

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"reins/internal/core/engine"
	"reins/internal/core/registry"
	"reins/internal/core/run"
	"reins/internal/core/session"
	"reins/internal/core/store"
	"reins/internal/core/store/storetest"
	"reins/internal/host/workspace"
	"reins/internal/testkit/expect"
)

// fixture is a Scheduler with a fake clock and a real engine. It also acts as the runtime, whose
// runs return the result of answer, and as the chat channels.
type rig struct {
	*Scheduler
	t      *testing.T
	millis atomic.Int64
	answer atomic.Pointer[func() (string, error)]
	told   sync.Map // the messages sent to chats, by idempotency key
}

func newRig(t *testing.T, db store.Options) *rig {
	g := &rig{t: t}
	s := storetest.Open(t, db)
	g.says("done", nil)
	g.set("2027-03-13T00:00Z")
	runtimes := registry.Runtimes{Default: "assistant", ByName: map[run.RuntimeName]run.Runtime{"assistant": g, "echo": program{g}}}
	standard := []run.Agent{{ID: "main"}, {ID: "echo", Runtime: "echo"}}
	agents := expect.Must(registry.Load(t.Context(), s, registry.Declaration{Runtimes: runtimes, Standard: standard}))
	e := expect.Must(engine.New(t.Context(), engine.Options{Store: s, Agents: agents}))
	var running sync.WaitGroup
	running.Go(func() { e.Run(t.Context()) })
	t.Cleanup(running.Wait)
	g.Scheduler = New(Options{
		Store: s, Engine: e, Agents: agents, Roots: workspace.Roots{Default: t.TempDir()}, Post: g, Log: slog.New(slog.DiscardHandler),
	})
	g.now = func() time.Time { return time.UnixMilli(g.millis.Load()) }
	return g
}

func each(t *testing.T, test func(*testing.T, *rig)) {
	storetest.Each(t, func(t *testing.T, db store.Options) { test(t, newRig(t, db)) })
}

// plainRuntime is the fixture as a runtime with no capabilities.
type program struct{ *rig }

func (program) Capabilities() run.Capabilities { return run.Capabilities{} }

func (*rig) Capabilities() run.Capabilities {
	return run.Capabilities{NeedsModel: true, StaysSilent: true}
}

func (*rig) Check(run.Agent) error { return nil }

func (g *rig) Run(context.Context, run.Task) (run.Result, error) {
	output, err := (*g.answer.Load())()
	return run.Result{Output: output}, err
}

func (*rig) Standing(_ context.Context, _ session.Channel, _ string, was run.Sender) (run.Sender, error) {
	return was, nil
}

func (*rig) Address(run.Run, string, string) (session.LastRoute, bool, error) {
	return session.LastRoute{Channel: session.Telegram, To: "owner"}, true, nil
}

func (g *rig) Tell(_ context.Context, key string, chat session.LastRoute, text string) (run.OutboxMessage, error) {
	g.told.LoadOrStore(key, chat.To+": "+text)
	return run.OutboxMessage{}, nil
}

func (g *rig) notices() (texts []string) {
	for _, text := range g.told.Range {
		texts = append(texts, text.(string))
	}
	return texts
}

func (g *rig) says(output string, err error) {
	g.answer.Store(new(func() (string, error) { return output, err }))
}

func (g *rig) set(now string) { g.millis.Store(utc(now).UnixMilli()) }

func (g *rig) add(t run.Timing) string {
	return expect.Must(g.Add(g.t.Context(), run.Schedule{Message: "m", Timing: t})).ID
}

func (g *rig) get(id string) run.Schedule { return expect.Must(g.Get(g.t.Context(), id)) }

// fireOnly fires the schedules that are due, without waiting for their runs.
func (g *rig) start() { expect.Must(g.tick(g.t.Context(), func(store.Alarm) {})) }

// fireAndWait fires the schedules that are due, and waits for each run to end.
func (g *rig) work() {
	g.start()
	expect.Must(g.tick(g.t.Context(), func(a store.Alarm) { expect.OK(g.t, g.follow(g.t.Context(), a.ID, a.Open)) }))
}

func (g *rig) runs() []run.Run {
	runs, _, err := g.store.Runs(g.t.Context(), store.RunFilter{}, store.Page{})
	expect.OK(g.t, err)
	return runs
}

// expectAt sets the clock and calls fireAndWait. It then checks the total number of runs and a
// schedule's next firing.
func (g *rig) at(now string, runs int, id, next string) {
	g.t.Helper()
	g.set(now)
	g.work()
	expect.Equal(g.t, "runs at "+now, len(g.runs()), runs)
	expect.Equal(g.t, "next at "+now, g.get(id).NextAt.UTC().Format(minutes), next)
}

var hourly = run.Timing{Every: run.Duration(time.Hour)}

func TestEachFiringHappensOnce(t *testing.T) {
	each(t, func(t *testing.T, g *rig) {
		id := g.add(run.Timing{Cron: "0 9 * * *", Timezone: "America/New_York"})
		g.at("2027-03-13T13:59Z", 0, id, "2027-03-13T14:00Z")
		g.at("2027-03-13T14:00Z", 1, id, "2027-03-14T13:00Z")

		// The clock is set back, and passes the same time again.
		g.at("2027-03-13T13:00Z", 1, id, "2027-03-14T13:00Z")
		g.at("2027-03-13T14:00Z", 1, id, "2027-03-14T13:00Z")

		// The gateway crashes after submitting the run and before advancing the schedule.
		before := g.get(id)
		g.at("2027-03-14T13:00Z", 2, id, "2027-03-15T13:00Z")
		expect.Must(g.store.UpdateSchedule(t.Context(), id, func(s *run.Schedule) error {
			*s = before
			return nil
		}))
		g.at("2027-03-14T13:05Z", 2, id, "2027-03-15T13:00Z")

		// After a week of downtime, several nodes all act as leader.
		g.set("2027-03-21T20:00Z")
		var leaders sync.WaitGroup
		for range 4 {
			leaders.Go(g.work)
		}
		leaders.Wait()
		g.at("2027-03-21T20:00Z", 3, id, "2027-03-22T13:00Z")
		expect.Equal(t, "firings listed", len(expect.Must(g.Firings(t.Context(), id))), 3)

		// A clock that was years ahead does not leave the schedule waiting for years.
		g.at("2040-01-01T00:00Z", 4, id, "2040-01-01T14:00Z")
		g.at("2027-03-22T00:00Z", 4, id, "2027-03-22T13:00Z")
	})
}

func TestFiringsDoNotPileUp(t *testing.T) {
	g := newRig(t, storetest.SQLite(t))
	gate := make(chan struct{})
	g.answer.Store(new(func() (string, error) {
		<-gate
		return "", nil
	}))
	id := g.add(hourly)
	for hour := range 5 {
		g.set(fmt.Sprintf("2027-03-13T0%d:00Z", hour+1))
		g.start()
	}
	_, err := g.Fire(t.Context(), id)
	expect.Equal(t, "a firing by hand", run.CodeOf(err), run.CodeConflict)
	expect.Equal(t, "runs", len(g.runs()), 1)
	close(gate)
	g.work()
	g.at("2027-03-13T05:30Z", 2, id, "2027-03-13T06:00Z")
}

func TestEditsKeepOrMoveTheNextFiring(t *testing.T) {
	g := newRig(t, storetest.SQLite(t))
	id := g.add(hourly)
	patch := func(text string) {
		expect.Must(g.Update(t.Context(), id, func(s *run.Schedule) error { return PatchJob(s, []byte(text), true) }))
	}
	g.set("2027-03-13T01:20Z")
	patch(`{"name":"renamed","schedule":{"kind":"every","everyMs":3600000}}`)
	g.at("2027-03-13T01:20Z", 1, id, "2027-03-13T02:00Z")
	patch(`{"enabled":false}`)
	g.at("2027-03-13T07:20Z", 1, id, "0001-01-01T00:00Z")
	patch(`{"enabled":true}`)
	g.at("2027-03-13T07:20Z", 1, id, "2027-03-13T08:00Z")

	patch(`{"deleteAfterRun":true,"schedule":{"kind":"at","at":"2027-03-14T00:00:00Z"}}`)
	expect.Must(g.Fire(t.Context(), id))
	g.at("2027-03-13T09:00Z", 2, id, "2027-03-14T00:00Z")
	g.set("2027-03-20T00:00Z")
	g.work()
	expect.Equal(t, "runs", len(g.runs()), 3)
	expect.Equal(t, "schedules left", len(expect.Must(g.List(t.Context(), ""))), 0)
}

func TestAOneOffThatFailsIsReportedAndKept(t *testing.T) {
	g := newRig(t, storetest.SQLite(t))
	g.says("", run.Errorf(run.CodeModelRejected, "the key is wrong"))
	s := expect.Must(g.Add(t.Context(), run.Schedule{
		Name: "tea", Message: "m", Timing: run.Timing{At: g.now()}, DeleteAfterRun: true, Creator: run.Creator{Sender: run.Sender{ID: "7"}},
		Deliver: true, Chat: session.LastRoute{Channel: session.Telegram, To: "guest"},
	}))
	g.work()
	expect.Equal(t, "status", g.get(s.ID).Status(), "failed")
	expect.Equal(t, "notices", fmt.Sprint(g.notices()), "[guest: Sorry, the schedule “tea” failed (model rejected).]")
}

func (g *rig) beat(h *run.Heartbeat) {
	expect.Must(g.opts.Agents.Update(g.t.Context(), "main", func(a run.Agent) (run.Agent, error) {
		a.Heartbeat = h
		a.Timezone = "UTC"
		return a, nil
	}))
	expect.OK(g.t, g.applyHeartbeats(g.t.Context()))
}

func (g *rig) writeChecklist(text string) {
	dir := filepath.Join(g.opts.Roots.Default, "main")
	expect.OK(g.t, os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, checklistFile), []byte(text), 0o600))
}

func TestHeartbeats(t *testing.T) {
	const id = "heartbeat-main"
	g := newRig(t, storetest.SQLite(t))
	settings := &run.Heartbeat{Every: run.Duration(time.Hour), ActiveHours: "00:00-22:00"}
	g.beat(nil)
	expect.Equal(t, "schedules that nobody asked for", len(expect.Must(g.List(t.Context(), ""))), 0)
	g.beat(settings)
	g.at("2027-03-13T01:00Z", 0, id, "2027-03-13T02:00Z")
	g.writeChecklist("# Checklist\r\n<!-- add\r\ntasks -->\r\n- [ ]\r\n")
	g.at("2027-03-13T02:00Z", 0, id, "2027-03-13T03:00Z")
	expect.Contains(t, g.get(id).Trouble, "lists nothing")

	g.writeChecklist("\uFEFF- look at the disk\r\n")
	g.says("the disk is full", nil)
	g.at("2027-03-13T03:00Z", 1, id, "2027-03-13T04:00Z")
	g.set("2027-03-13T03:30Z")
	g.beat(settings) // as at a restart
	g.at("2027-03-13T04:00Z", 2, id, "2027-03-13T05:00Z")
	expect.Contains(t, g.runs()[0].Message, "HEARTBEAT.md:\n- look at the disk\n", "the disk is full")
	g.at("2027-03-13T23:00Z", 2, id, "2027-03-14T00:00Z")

	_, err := g.Update(t.Context(), id, func(s *run.Schedule) error {
		s.Message = "other"
		return nil
	})
	expect.Contains(t, err.Error(), "agents.main.heartbeat")
	expect.Equal(t, "a removal", run.CodeOf(g.Remove(t.Context(), id)), run.CodeConflict)
	g.beat(nil)
	expect.Equal(t, "schedules left", len(expect.Must(g.List(t.Context(), ""))), 0)
}

func TestTwelveDaysOfFailureCostThreeRunsAndOneNotice(t *testing.T) {
	const id = "heartbeat-main"
	g := newRig(t, storetest.SQLite(t))
	settings := &run.Heartbeat{Every: run.Duration(30 * time.Minute)}
	g.writeChecklist("- look")
	g.beat(settings)
	g.says("", run.Errorf(run.CodeModelRejected, "the key is wrong"))
	for range 12 * 48 {
		g.millis.Add((30 * time.Minute).Milliseconds())
		g.work()
	}
	g.beat(settings)
	expect.Equal(t, "status", g.get(id).Status(), "paused")
	expect.Equal(t, "runs", len(g.runs()), 3)
	expect.Equal(t, "notices", len(g.notices()), 1)
	expect.Contains(t, g.notices()[0], "owner: ", "the key is wrong", "reins cron resume "+id)

	expect.Must(g.Update(t.Context(), id, func(s *run.Schedule) error { return PatchJob(s, []byte(`{"enabled":true}`), false) }))
	g.at("2027-03-25T00:30Z", 4, id, "2027-03-25T01:00Z")
}

func TestAShortOutagePausesNothing(t *testing.T) {
	g := newRig(t, storetest.SQLite(t))
	id := g.add(run.Timing{Cron: "* * * * *"})
	g.says("", run.Errorf(run.CodeModelUnavailable, "down"))
	g.at("2027-03-13T00:01Z", 1, id, "2027-03-13T00:07Z")
	g.at("2027-03-13T00:07Z", 2, id, "2027-03-13T00:28Z")
	g.says("up", nil)
	g.at("2027-03-13T00:28Z", 3, id, "2027-03-13T00:29Z")
	expect.Equal(t, "failures", g.get(id).Failures, 0)
}

func TestARefusedFiringCountsAsAFailure(t *testing.T) {
	g := newRig(t, storetest.SQLite(t))
	s, _, err := g.store.PutSchedule(t.Context(), expect.Must(Prepare(run.Schedule{Agent: "gone", Message: "m", Timing: hourly}, g.now())))
	expect.OK(t, err)
	g.at("2027-03-13T01:00Z", 0, s.ID, "2027-03-13T02:00Z")
	g.at("2027-03-13T02:00Z", 0, s.ID, "2027-03-13T03:00Z")
	g.at("2027-03-13T03:00Z", 0, s.ID, "0001-01-01T00:00Z")
	expect.Contains(t, fmt.Sprint(g.notices()), "there is no agent")
}

func TestSchedulesAreLimitedAndDeletedWithTheirAgent(t *testing.T) {
	each(t, func(t *testing.T, g *rig) {
		expect.Must(g.opts.Agents.Create(t.Context(), run.Agent{ID: "other", Runtime: "echo"}))
		add := func(from run.Sender) error {
			_, err := g.Add(t.Context(), run.Schedule{Agent: "other", Message: "m", Timing: hourly, Creator: run.Creator{Sender: from}})
			return err
		}
		for range store.MaxGuestSchedules {
			expect.OK(t, add(run.Sender{ID: "1"}))
		}
		expect.Equal(t, "one more", run.CodeOf(add(run.Sender{ID: "1"})), run.CodeConflict)
		expect.OK(t, add(run.Sender{ID: "2"}), g.opts.Agents.Delete(t.Context(), "other"))
		expect.Equal(t, "schedules left", len(expect.Must(g.List(t.Context(), ""))), 0)
	})
}
