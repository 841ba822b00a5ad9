package store_test

import (
	"sync"
	"testing"

	"reins/internal/core/audit"
	"reins/internal/core/run"
	"reins/internal/core/store/storetest"
	"reins/internal/testkit/expect"
)

func TestAuditChainHoldsUnderParallelWriters(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		var all sync.WaitGroup
		for range 50 {
			all.Go(func() {
				for range 21 { // more than the page that verifying reads
					expect.Must(0, l.Audit(t.Context(), run.AuditEntry{Kind: run.AuditAdmin, Decision: "allow", Reason: "<é\x00>"}))
				}
			})
		}
		all.Wait()
		verify := func() audit.Result { return expect.Must(l.VerifyAudit(t.Context(), audit.Head{})) }
		expect.Same(t, []any{verify().Head.Seq, verify().Problem}, []any{int64(1050), ""})
		db := storetest.SQL(t, l.opts)
		for _, damage := range [][2]string{
			{`DELETE FROM audit WHERE seq > 1040`, "entry 1041 is missing"},
			{`UPDATE audit SET body = replace(body, 'allow', 'deny') WHERE seq = 1001`, "entry 1001 has been changed"},
			{`DELETE FROM audit WHERE seq = 7`, "entry 7 is missing"},
		} {
			expect.Must(db.Exec(damage[0]))
			expect.Same(t, verify().Problem, damage[1])
		}
	})
}

func TestTenantIsKept(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		id := expect.Must(l.Tenant(t.Context()))
		expect.Same(t, len(id), 36)
		expect.Same(t, expect.Must(l.reopen().Tenant(t.Context())), id)
	})
}
