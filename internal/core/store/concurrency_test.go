package store_test

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"reins/internal/core/audit"
	"reins/internal/core/credit"
	"reins/internal/core/run"
	"reins/internal/core/store"
	"reins/internal/core/store/storetest"
	"reins/internal/testkit/expect"
)

// eachCluster runs a test on three nodes, connected directly and through pgbouncer.
func eachCluster(t *testing.T, test func(t *testing.T, nodes []ledger)) {
	t.Parallel()
	start := func(t *testing.T, opts store.Options) {
		test(t, []ledger{join(t, opts, "a"), join(t, opts, "b"), join(t, opts, "c")})
	}
	t.Run("direct", func(t *testing.T) { start(t, storetest.Postgres(t)) })
	t.Run("pooled", func(t *testing.T) { start(t, storetest.Pooled(t, storetest.Postgres(t))) })
}

// inParallel starts ten runs on each node, and then calls work for all of them at once.
func inParallel(nodes []ledger, work func(ledger, *store.Claim)) {
	begin := make(chan struct{})
	var all sync.WaitGroup
	for i := range 10 * len(nodes) {
		l := nodes[i%len(nodes)]
		c := l.start(fmt.Sprint("agent:main:", i), "hi")
		all.Go(func() {
			<-begin
			work(l, c)
		})
	}
	close(begin)
	all.Wait()
}

func TestNodesCannotReserveTheSameMoney(t *testing.T) {
	eachCluster(t, func(t *testing.T, nodes []ledger) {
		const budget = 10.0
		var granted atomic.Int64
		inParallel(nodes, func(l ledger, c *store.Claim) {
			for fits := true; fits; {
				made := l.reserve(c, today, func(s run.Spending) bool {
					fits = s.Day.USD+s.DayReserved.USD < budget
					return fits
				})
				if fits {
					granted.Add(1)
					expect.Must(l.Record(t.Context(), c, store.Progress{State: run.Running, Charges: []store.Charge{{Reservation: made, Used: quarter}}}))
				}
			}
		})
		expect.Same(t, float64(granted.Load())*quarter.CostUSD, budget)
		spent, _, err := nodes[0].Spending(t.Context(), store.SpendFilter{}, store.Page{Limit: 9})
		expect.OK(t, err)
		expect.Same(t, spent[0].CostUSD, budget)
	})
}

func TestNodesKeepOneAuditChainAndOneCreditHistory(t *testing.T) {
	eachCluster(t, func(t *testing.T, nodes []ledger) {
		inParallel(nodes, func(l ledger, c *store.Claim) {
			for range 5 {
				step := run.Step{Audit: []run.AuditEntry{{Kind: run.AuditAdmin}}}
				expect.Must(l.Record(t.Context(), c, store.Progress{State: run.Running, Step: step}))
			}
			r := c.Run
			r.State = run.Succeeded
			r.Score = &run.Score{Grade: run.Grade{Class: credit.Verified, Quality: 500}}
			expect.Must(l.Finish(t.Context(), c, store.Ending{Run: r}))
		})
		chain := expect.Must(nodes[0].VerifyAudit(t.Context(), audit.Head{}))
		expect.Same(t, []any{chain.Head.Seq, chain.Problem}, []any{int64(150), ""})
		history := expect.Must(nodes[0].CreditHistory(t.Context(), "main", 100))
		expect.Same(t, len(history), 30)
		var state credit.State
		for _, e := range slices.Backward(history) {
			expect.Same(t, e.Before, state)
			state = state.Add(e.Class, e.Quality)
		}
	})
}

func TestNodesClaimEachRunOnceAndInItsSessionsOrder(t *testing.T) {
	eachCluster(t, func(t *testing.T, nodes []ledger) {
		const sessions, turns = 12, 8
		var all sync.WaitGroup
		for s := range sessions {
			all.Go(func() {
				for turn := range turns {
					nodes[(s+turn)%len(nodes)].accept(fmt.Sprint("agent:main:", s), fmt.Sprint(turn))
				}
			})
		}
		var mu sync.Mutex
		order := map[string][]string{}
		var ended atomic.Int64
		for _, l := range nodes {
			all.Go(func() {
				for ended.Load() < sessions*turns && !t.Failed() {
					for _, c := range expect.Must(l.Claim(t.Context(), store.Capacity{Total: 3})) {
						mu.Lock()
						order[c.Run.SessionKey] = append(order[c.Run.SessionKey], c.Run.Message)
						mu.Unlock()
						l.finish(c)
						ended.Add(1)
					}
				}
			})
		}
		all.Wait()
		expect.Same(t, len(order), sessions)
		for key, got := range order {
			if len(got) != turns || !slices.IsSorted(got) {
				t.Errorf("%s ran its turns as %v", key, got)
			}
		}
	})
}

func TestNodesAcceptOneIdempotencyKeyOnce(t *testing.T) {
	eachCluster(t, func(t *testing.T, nodes []ledger) {
		var all sync.WaitGroup
		for i := range 60 {
			all.Go(func() {
				a := acceptance(fmt.Sprint("agent:main:", i), "hi") // as when the gateway picks a new session
				a.Key = fmt.Sprint("key ", i/6)
				if _, _, err := nodes[i%len(nodes)].Accept(t.Context(), a); err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
		expect.Same(t, expect.Must(nodes[0].RenewLease(t.Context(), false)).Open, 10)
	})
}

// Another program's lock is given up on after ten seconds. A node's lock is only a queue.
func TestAWriteWaitsForAnotherNodesLockAndOthersDoNot(t *testing.T) {
	t.Parallel()
	opts := storetest.Postgres(t)
	a, b := join(t, opts, "a"), join(t, opts, "b")
	slow := expect.Must(storetest.SQL(t, opts).Begin())
	expect.Must(slow.Exec(`SELECT pg_advisory_xact_lock_shared(1919248750, hashtext(current_schema())),
		pg_advisory_xact_lock(hashtext(current_schema()), $1)`, store.SessionLockID("agent:main:busy")))
	var all sync.WaitGroup
	var released atomic.Bool
	all.Go(func() {
		expect.Must(slow.Exec(`SELECT pg_sleep(12)`))
		released.Store(true)
		expect.OK(t, slow.Commit())
	})
	b.accept("agent:main:free", "goes on")
	expect.Same(t, released.Load(), false)
	a.accept("agent:main:busy", "waits")
	expect.Same(t, released.Load(), true)
	all.Wait()
}
