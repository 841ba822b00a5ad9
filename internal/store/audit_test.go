package store_test

import (
	"sync"
	"testing"

	"reins/internal/guard/audit"
	"reins/internal/run"
	"reins/internal/store/storetest"
)

func TestAuditChainHoldsUnderParallelWriters(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		var all sync.WaitGroup
		for range 50 {
			all.Go(func() {
				for range 21 { // more than the page that verifying reads
					must(0, l.Audit(t.Context(), run.AuditEntry{Kind: run.AuditAdmin, Decision: "allow", Reason: "<é\x00>"}))
				}
			})
		}
		all.Wait()
		verify := func() audit.Verdict { return must(l.VerifyAudit(t.Context(), audit.Head{})) }
		equal(t, []any{verify().Head.Seq, verify().Problem}, []any{int64(1050), ""})
		db := storetest.SQL(t, l.opts)
		for _, damage := range [][2]string{
			{`DELETE FROM audit WHERE seq > 1040`, "entry 1041 is missing"},
			{`UPDATE audit SET body = replace(body, 'allow', 'deny') WHERE seq = 1001`, "entry 1001 has been changed"},
			{`DELETE FROM audit WHERE seq = 7`, "entry 7 is missing"},
		} {
			must(db.Exec(damage[0]))
			equal(t, verify().Problem, damage[1])
		}
	})
}

func TestTenantIsKept(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		id := must(l.Tenant(t.Context()))
		equal(t, len(id), 36)
		equal(t, must(l.reopen().Tenant(t.Context())), id)
	})
}
