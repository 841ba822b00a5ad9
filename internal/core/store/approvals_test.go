package store_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"reins/internal/core/run"
	"reins/internal/core/store"
	"reins/internal/testkit/expect"
)

func (l ledger) ask(runID, hash string, within time.Duration) run.Approval {
	var question run.Question
	if hash == "fixed" {
		question.Choices = run.Scopes
	}
	return expect.Must(l.OpenApproval(l.t.Context(), run.Approval{
		ID: run.NewID(), RunID: runID, Key: "step", Agent: "main", State: run.Pending, Hash: hash, Summary: "a\x00b",
		Question: question, GrantHash: hash, CreatedAt: run.Now(), ExpiresAt: run.Now().Add(within),
	}))
}

func (l ledger) answer(a run.Approval, state run.ApprovalState) run.Approval {
	a, _, err := l.DecideApproval(l.t.Context(), a.ID, store.Decision{State: state, By: "ada", Scope: run.Always})
	expect.OK(l.t, err)
	return a
}

func (l ledger) approvalIDs(f store.ApprovalFilter) (ids []string) {
	found, _, err := l.Approvals(l.t.Context(), f, store.Page{Limit: 10})
	expect.OK(l.t, err)
	for _, a := range found {
		ids = append(ids, a.ID)
	}
	return ids
}

func TestApprovalIsDecidedOnce(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		a := l.ask("run", "x", time.Hour)
		var all sync.WaitGroup
		var taken atomic.Int64
		for range 8 {
			all.Go(func() {
				if _, changed, _ := l.DecideApproval(t.Context(), a.ID, store.Decision{State: run.Approved}); changed {
					taken.Add(1)
				}
			})
		}
		all.Wait()
		expect.Same(t, taken.Load(), 1)
		l = l.reopen()
		expect.Same(t, l.answer(a, run.Denied).State, run.Approved)
		again := l.ask("run", "x", time.Hour)
		expect.Same(t, []any{again.ID, again.State, again.Summary}, []any{a.ID, run.Approved, "a\x00b"})
		expect.Same(t, l.ask("run", "another action", time.Hour).State, run.Pending)
		expect.Same(t, l.ask("another run", "x", time.Hour).State, run.Pending)
		expect.Same(t, l.count("audit"), 4)
	})
}

func TestApprovalsExpire(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		c := l.start("agent:main:a", "hi")
		late, forgotten, ofNoRun, live := l.ask("r", "fixed", 0), l.ask("r", "y", 0), l.ask("", "z", time.Hour), l.ask(c.Run.ID, "x", time.Hour)
		expect.Same(t, l.approvalIDs(store.ApprovalFilter{State: run.Pending}), []string{live.ID, ofNoRun.ID})
		late = l.answer(late, run.Approved)
		expect.Same(t, []any{late.State, late.Standing, late.DecidedBy}, []any{run.Expired, false, ""})
		expect.OK(t, l.ExpireApprovals(t.Context()))
		expect.Same(t, l.approvalIDs(store.ApprovalFilter{State: run.Expired}), []string{ofNoRun.ID, forgotten.ID, late.ID})
		l.finish(c)
		expect.Same(t, l.answer(live, run.Approved).State, run.Expired)
	})
}

func TestOnlyAnApprovalThatOffersAlwaysStands(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		l.answer(l.ask("a", "loose", time.Hour), run.Approved)
		l.answer(l.ask("b", "fixed", time.Hour), run.Denied)
		a := l.answer(l.ask("c", "fixed", time.Hour), run.Approved)
		expect.Same(t, l.approvalIDs(store.ApprovalFilter{Standing: true}), []string{a.ID})
		expect.Must(l.RevokeApproval(t.Context(), a.ID, "ada"))
		expect.Same(t, l.approvalIDs(store.ApprovalFilter{Standing: true}), nil)
	})
}
