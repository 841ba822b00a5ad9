package store_test

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"os"
	"testing"
	"time"

	"reins/internal/core/store/storetest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

// fill leaves some megabytes, which do not compress, for retention to remove.
func (l ledger) fill() {
	noise := make([]byte, 128<<10)
	for i := range 8 {
		_, _ = rand.Read(noise)
		l.finish(l.start(fmt.Sprint("s", i), hex.EncodeToString(noise)))
		expect.OK(l.t, l.DeleteSession(l.t.Context(), fmt.Sprint("agent:main:s", i), false))
	}
}

func (l ledger) pruneAll() { expect.Must(l.Prune(l.t.Context(), time.Now().Add(time.Hour))) }

func TestPruneShrinksSQLiteAndItsLog(t *testing.T) {
	t.Parallel()
	l := open(t, storetest.SQLite(t))
	onDisk := func() int64 {
		return expect.Must(os.Stat(l.opts.File)).Size() + expect.Must(os.Stat(l.opts.File+"-wal")).Size()
	}
	empty := onDisk()
	for round := range 2 {
		l.fill()
		if full := onDisk(); full < empty+2<<20 {
			t.Fatalf("it grew only from %d to %d bytes", empty, full)
		}
		// A reader, such as a backup, puts the shrinking off until the next time.
		if round == 1 {
			reading := expect.Must(storetest.SQL(t, l.opts).Begin())
			expect.OK(t, reading.QueryRow(`SELECT count(*) FROM runs`).Scan(new(int)))
			l.pruneAll()
			expect.OK(t, reading.Rollback())
		}
		l.pruneAll()
		if onDisk() > empty+64<<10 {
			t.Fatalf("round %d: %d bytes are left, against %d when empty", round, onDisk(), empty)
		}
	}
}

func TestPruneLeavesPostgresNothingThatVacuumKeeps(t *testing.T) {
	t.Parallel()
	l := open(t, storetest.Postgres(t))
	db := storetest.SQL(t, l.opts)
	onDisk := func() (bytes int64) {
		expect.OK(t, db.QueryRow(`SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class WHERE relkind = 'r' AND relnamespace = current_schema()::regnamespace`).Scan(&bytes))
		return bytes
	}
	l.fill()
	full := onDisk()
	l.pruneAll()
	// This stands in for autovacuum. Other tests' transactions can hold it back for a moment.
	reinstest.Until(t, "the space has come back", func() bool {
		expect.Must(db.Exec(`VACUUM runs, events, messages, files`))
		return onDisk() < full-2<<20
	})
}

func TestPruneTakesAllOldApprovals(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		expect.Must(storetest.SQL(t, l.opts).Exec(`WITH RECURSIVE i(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM i WHERE n < 450)
			INSERT INTO approvals (id, run_id, key, request_hash, agent, session_key, state, action, tool, standing, created_at, expires_at, decided_at, decided_by, summary)
			SELECT 'a' || n, 'gone' || n, '', '', '', '', 'approved', '', '', CASE WHEN n = 7 THEN 1 ELSE 0 END, 1, 1, 1, '', '' FROM i`))
		l.pruneAll()
		expect.Same(t, []int{l.count("approvals"), l.count("approvals WHERE standing = 1")}, []int{1, 1})
	})
}
