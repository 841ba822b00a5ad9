package store_test

import (
	"encoding/json"
	"testing"
	"time"

	"reins/internal/core/run"
	"reins/internal/core/store"
	"reins/internal/testkit/expect"
)

func (l ledger) join(name, key string) store.Runner {
	expect.OK(l.t, l.AddRunner(l.t.Context(), name, "token of "+name))
	return expect.Must(l.JoinRunner(l.t.Context(), key, "token of "+name, time.Now().Add(-time.Hour)))
}

func TestARunnersTokenWorksOnceAndInTime(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		ctx, lately := t.Context(), time.Now().Add(-time.Hour)
		expect.OK(t, l.AddRunner(ctx, "box", "old"))
		expect.OK(t, l.AddRunner(ctx, "box", "new"))
		for token, since := range map[string]time.Time{"old": lately, "": lately, "new": time.Now().Add(time.Hour)} {
			_, err := l.JoinRunner(ctx, "key", token, since)
			is(t, err, store.ErrNotFound)
		}
		expect.Same(t, expect.Must(l.JoinRunner(ctx, "key", "new", lately)).Name, "box")
		_, err := l.JoinRunner(ctx, "another key", "new", lately)
		is(t, err, store.ErrNotFound)
		refused(t, l.AddRunner(ctx, "box", "newer"), run.CodeConflict, "has joined")

		expect.OK(t, l.TouchRunner(ctx, store.Runner{PublicKey: "key", Info: run.RunnerInfo{Share: "full"}}))
		l = l.reopen()
		expect.Same(t, expect.Must(l.JoinRunner(ctx, "key", "", lately)).Info.Share, "full")
		expect.Same(t, len(expect.Must(l.Runners(ctx))), 1)
	})
}

func TestAReportIsKeptOnceAndOnlyFromItsRunner(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		ctx, c := t.Context(), l.start("a", "hello")
		own, other := l.join("own", "1"), l.join("other", "2")
		expect.OK(t, l.Assign(ctx, c.Run.ID, "own"))
		expect.OK(t, l.Assign(ctx, c.Run.ID, "other"))
		expect.Same(t, expect.Must(l.Run(ctx, c.Run.ID)).Runner, "own")
		take := func(from store.Runner, seq int64) int {
			expect.OK(t, l.ReceiveReport(ctx, from, store.Report{Seq: seq, RunID: c.Run.ID, Body: json.RawMessage(`{}`)}, func(a *store.Assignment) bool { return a != nil }))
			return len(expect.Must(l.ReportsOf(ctx, c.Run.ID, 0)))
		}
		expect.Same(t, []int{take(own, 1), take(own, 1), take(other, 2), take(own, 2)}, []int{1, 1, 1, 2})
		expect.Same(t, expect.Must(l.Assignment(ctx, c.Run.ID, "own")).Reported, 4)

		expect.OK(t, l.DeleteRunner(ctx, "own"))
		expect.Same(t, take(l.join("own", "3"), 3), 2)
		l.finish(c)
		expect.Same(t, l.count("reports_in"), 0)
	})
}

func TestARunnersOutboxNumbersEachReportOnce(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		ctx, body := t.Context(), json.RawMessage(`{}`)
		backlog := func(first int64, runs int) {
			t.Helper()
			got, open, err := l.Backlog(ctx)
			expect.OK(t, err)
			expect.Same(t, []int64{got, int64(len(open))}, []int64{first, int64(runs)})
		}
		for _, to := range []store.ReportCursor{{RunID: "a"}, {RunID: "a"}, {RunID: "a", Event: 2, Done: true}, {RunID: "a", Event: 3}, {RunID: "b"}} {
			expect.OK(t, l.AddReports(ctx, to, body))
		}
		l = l.reopen()
		expect.Same(t, len(expect.Must(l.ReportsAfter(ctx, 0, 9))), 3)
		expect.Same(t, expect.Must(l.Unreported(ctx)), []store.ReportCursor{{RunID: "b"}})
		backlog(1, 2)
		expect.OK(t, l.DropReports(ctx, 2))
		backlog(3, 1)
		expect.OK(t, l.DropReports(ctx, 10))
		backlog(11, 1)
	})
}
