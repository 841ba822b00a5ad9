package store_test

import (
	"slices"
	"testing"
	"time"

	"reins/internal/core/credit"
	"reins/internal/core/run"
	"reins/internal/core/store"
	"reins/internal/testkit/expect"
)

// scored ends a run of the agent main with a class.
func (l ledger) scored(class credit.Class, quality int) run.Run {
	c := l.start("agent:main:main", "x")
	c.Run.Score = &run.Score{Grade: run.Grade{Class: class, Quality: quality}}
	return l.finish(c).Run
}

func TestCreditEntriesReplayToTheState(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		ctx := t.Context()
		expect.Same(t, expect.Must(l.Score(ctx, "main")), 0)
		first := l.scored(credit.SelfReport, 1000)
		expect.Same(t, expect.Must(l.Score(ctx, "main")), 325)
		failed, verified := l.scored(credit.Failure, 500), l.scored(credit.Verified, 500)
		for _, id := range []string{failed.ID, l.finish(l.start("agent:main:main", "unscored")).Run.ID} {
			_, err := l.SetVerdict(ctx, id, run.Up, "me")
			refused(t, err, run.CodeConflict, "claim of success")
		}
		expect.Must(l.SetVerdict(ctx, verified.ID, run.Up, "me")) // its class stays, so there is no entry
		for _, verdict := range []run.Verdict{run.Up, run.Up, "", run.Down} {
			expect.Same(t, expect.Must(l.SetVerdict(ctx, first.ID, verdict, "me")).State, run.Succeeded)
		}

		l = l.reopen()
		var state credit.State
		classes, story := map[int64]credit.Class{}, ""
		for _, e := range slices.Backward(expect.Must(l.CreditHistory(ctx, "main", 100))) {
			expect.Same(t, e.Before, state)
			if was, ok := classes[e.Seq]; ok {
				state = state.Change(e.Seq, was, e.Class, e.Quality)
			} else {
				state = state.Add(e.Class, e.Quality)
			}
			expect.Same(t, e.After, state)
			classes[e.Seq], story = e.Class, story+string(e.Class)
		}
		expect.Same(t, story, "SFVVSX")
		expect.Same(t, state, credit.State{V: 1, F: 1, X: 1, Recent: 0b110})
		expect.Same(t, expect.Must(l.Run(ctx, first.ID)).Score.After, state)
		expect.Same(t, expect.Must(l.Score(ctx, "other")), 0)
	})
}

func TestRetentionKeepsCredit(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		ctx := t.Context()
		var last run.Run
		for range store.KeptCredit + 5 {
			last = l.scored(credit.SelfReport, 1000)
		}
		expect.Must(l.PutCallback(ctx, last.ID, run.Callback{Output: "late"}, nil))
		expect.Same(t, expect.Must(l.Prune(ctx, time.Now().Add(time.Hour))), 105)
		kept := expect.Must(l.CreditHistory(ctx, "main", 1000))
		expect.Same(t, []int64{int64(len(kept)), kept[0].N, kept[len(kept)-1].N}, []int64{100, 105, 6})
		expect.Same(t, l.count("callbacks"), 0)
		next := l.scored(credit.Verified, 0).Score
		expect.Same(t, next.Seq, 106)
		expect.Same(t, next.After, credit.State{V: 1, S: 105, Q: 105_000})
	})
}
