package store_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"reins/internal/core/run"
	"reins/internal/core/store"
	"reins/internal/core/store/storetest"
	"reins/internal/testkit/expect"
)

func join(t *testing.T, opts store.Options, name string) ledger {
	l := open(t, opts)
	expect.Must(l.Join(t.Context(), store.Node{Name: name, DataDirID: name}, "key", func(store.Node) error { return nil }, func([]byte) {}))
	return l
}

// silence makes a node's lease run out.
func (l ledger) silence(name string) {
	expect.Must(storetest.SQL(l.t, l.opts).Exec(`UPDATE nodes SET seen_at = 0 WHERE name = $1`, name))
}

func TestNodesThatStartTogetherMigrateOnce(t *testing.T) {
	t.Parallel()
	opts := storetest.Postgres(t)
	var starting sync.WaitGroup
	for range 4 {
		starting.Go(func() {
			s, err := store.Open(t.Context(), opts)
			if err == nil {
				err = s.Close()
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	starting.Wait()
	expect.Same(t, open(t, opts).count("schema_versions WHERE version = 1"), 1)
}

func TestAnExpelledNodeCanWriteNothing(t *testing.T) {
	t.Parallel()
	opts := storetest.Postgres(t)
	a, b := join(t, opts, "a"), join(t, opts, "b")
	held := a.start("s", "first")
	b.accept("s", "second")
	expect.Must(b.Release(t.Context()))
	expect.Same(t, len(expect.Must(b.RenewLease(t.Context(), true)).Evicted), 0)
	b.claim(plenty)

	// When the database has stood still, all have been silent, and nobody is to blame.
	a.silence("a")
	a.silence("b")
	expect.Same(t, len(expect.Must(b.RenewLease(t.Context(), true)).Evicted), 0)
	expect.Same(t, len(expect.Must(b.RenewLease(t.Context(), false)).Nodes), 2)
	expect.Same(t, expect.Must(b.RenewLease(t.Context(), true)).Evicted[0].Name, "a")
	moved := b.claim(plenty, "first")[0]

	_, err := a.Record(t.Context(), held, notice("stale"))
	is(t, err, run.ErrStopping)
	is(t, a.SetChannelState(t.Context(), "telegram", "offset", "1"), run.ErrStopping)
	<-a.Evicted()
	b.finish(moved)
	b.claim(plenty, "second")
}

func TestARestartedNodeTakesItsRunsBackAtOnce(t *testing.T) {
	t.Parallel()
	opts := storetest.Postgres(t)
	join(t, opts, "a").start("s", "mine")
	join(t, opts, "b").start("t", "theirs")
	again := join(t, opts, "a")
	expect.Must(again.Release(t.Context()))
	again.claim(plenty, "mine")
}

func TestAnOutsideAgentsLimitCountsEveryNode(t *testing.T) {
	t.Parallel()
	opts := storetest.Postgres(t)
	a, b := join(t, opts, "a"), join(t, opts, "b")
	first := a.start("s", "first")
	b.accept("t", "second")
	one := store.Capacity{Total: 9, Agents: map[string]int{"main": 1}, ClusterWide: map[string]bool{"main": true}}
	b.claim(one)
	a.finish(first)
	b.claim(store.Capacity{Total: 9, CanRun: func(string, bool) bool { return false }})
	b.claim(one, "second")
}

func TestAWriterThatStallsLosesItsTurn(t *testing.T) {
	t.Parallel()
	l := open(t, storetest.Postgres(t))
	stalled := expect.Must(storetest.SQL(t, l.opts).Begin())
	expect.Must(stalled.Exec(`SELECT pg_advisory_xact_lock(1919248750, hashtext(current_schema())); INSERT INTO facts VALUES ('stale', '')`))
	l.accept("s", "goes on")
	expect.Same(t, stalled.Commit() != nil, true)
	expect.Same(t, l.count("facts WHERE name = 'stale'"), 0)
}

func TestChangesReachOtherNodesOrAreSaidToBeLost(t *testing.T) {
	t.Parallel()
	opts := storetest.Postgres(t)
	a, b := join(t, opts, "a"), join(t, opts, "b")
	heard := make(chan string, 1000)
	b.Watch(store.ChangedEvents, func(_ context.Context, key string) error {
		heard <- key
		return nil
	})
	// One claim of all these is more than a notification holds.
	var messages []string
	for i := range 40 {
		acceptance := acceptance(fmt.Sprint("s", i), "m")
		inner := acceptance.Build
		acceptance.Build = func(s run.Session) (run.Run, error) {
			r, err := inner(s)
			r.ID = fmt.Sprint(i, " ", strings.Repeat("é", 120))
			return r, err
		}
		_, _, err := a.Accept(t.Context(), acceptance)
		expect.OK(t, err)
		messages = append(messages, "m")
	}
	for _, c := range a.claim(plenty, messages...) {
		expect.Same(t, store.ParseEventRange(<-heard), store.EventRange{RunID: c.Run.ID, Through: 1})
	}
	expect.Must(storetest.SQL(t, opts).Exec(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE application_name = current_setting('application_name') AND pid <> pg_backend_pid()`))
	expect.Same(t, <-heard, "")
}

// Any role that can connect to the database can listen to its notifications, and send some.
func TestNotificationsCannotBeReadOrForged(t *testing.T) {
	t.Parallel()
	opts := storetest.Postgres(t)
	a, b := join(t, opts, "a"), join(t, opts, "b")
	heard := make(chan string, 10)
	b.Watch(store.ChangedCancel, func(_ context.Context, key string) error {
		heard <- key
		return nil
	})
	outsider := expect.Must(pgx.Connect(t.Context(), opts.URL))
	defer func() { _ = outsider.Close(t.Context()) }()
	var channel string
	expect.OK(t, outsider.QueryRow(t.Context(), `SELECT 'reins_' || left(md5(current_schema()), 12)`).Scan(&channel))
	expect.Must(outsider.Exec(t.Context(), `LISTEN `+channel))

	expect.OK(t, a.Broadcast(t.Context(), store.ChangedCancel, "private words"))
	expect.Same(t, <-heard, "private words")
	payload := expect.Must(outsider.WaitForNotification(t.Context())).Payload
	expect.Lacks(t, payload+string(expect.Must(base64.RawStdEncoding.DecodeString(payload))), "private")

	expect.Must(outsider.Exec(t.Context(), `SELECT pg_notify($1, $2)`, channel, "9\n"+string(store.ChangedCancel)+"forged"))
	expect.Same(t, <-heard, "")
	expect.OK(t, a.Broadcast(t.Context(), store.ChangedCancel, strings.Repeat("x", store.MaxMessageBytes-3)))
	expect.Same(t, len(<-heard), store.MaxMessageBytes-3)
}
