package store_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"reins/internal/core/run"
	"reins/internal/core/store"
	"reins/internal/core/store/storetest"
	"reins/internal/testkit/expect"
)

func openFails(t *testing.T, opts store.Options, words string) error {
	t.Helper()
	s, err := store.Open(t.Context(), opts)
	if err == nil {
		_ = s.Close()
	}
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want …%s…", err, words)
	}
	return err
}

func TestANewerDatabaseIsRefusedUntouched(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		l.start("a", "hi")
		expect.OK(t, l.ExecOnWriter(t.Context(), `INSERT INTO schema_versions (version, applied_at) VALUES (999, 0)`))
		expect.OK(t, l.Close())
		before, _ := os.ReadFile(l.opts.File)
		_ = openFails(t, l.opts, "format 999")
		after, _ := os.ReadFile(l.opts.File)
		expect.Same(t, bytes.Equal(before, after), true)
		expect.Same(t, l.count("queue WHERE status = 'claimed'"), 1)
	})
}

func TestAFullDiskIsNamedAndLosesNothing(t *testing.T) {
	each(t, func(t *testing.T, l ledger) {
		fill, free := `PRAGMA max_page_count = 1`, `PRAGMA max_page_count = 1000000`
		if l.opts.URL != "" {
			fill, free = `CREATE TRIGGER full_disk BEFORE INSERT ON runs EXECUTE FUNCTION no_space()`, `DROP TRIGGER full_disk ON runs`
			expect.Must(storetest.SQL(t, l.opts).Exec(`CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END'`))
		}
		l.accept("a", "before")
		expect.OK(t, l.ExecOnWriter(t.Context(), fill))
		_, fresh, err := l.Accept(t.Context(), acceptance("b", strings.Repeat("x", 1<<17)))
		refused(t, err, run.CodeStorage, "disk is full")
		expect.Same(t, fresh, false)
		expect.Same(t, l.runs(store.RunFilter{}, 9), []string{"b"})

		expect.OK(t, l.ExecOnWriter(t.Context(), free))
		l.accept("c", "after")
		l.reopen().claim(plenty, "before", "after")
	})
}

func TestSQLiteFile(t *testing.T) {
	t.Chdir(t.TempDir())
	expect.OK(t, os.Mkdir("a b?#%41", 0o700))
	l := open(t, store.Options{File: filepath.Join("a b?#%41", "reins.db")})
	l.accept("a", "hi")
	for _, suffix := range []string{"", "-wal"} {
		expect.Same(t, expect.Must(os.Stat(l.opts.File+suffix)).Mode().Perm(), 0o600)
	}
	// This overflows, and so fails, unless commits are synchronous.
	expect.OK(t, l.ExecOnWriter(t.Context(), `SELECT abs(-9223372036854775807 - (synchronous < 2)) FROM pragma_synchronous`))

	expect.OK(t, os.WriteFile("notes", bytes.Repeat([]byte("text "), 999), 0o600))
	_ = openFails(t, store.Options{File: "notes"}, "not a database")
}

func TestPostgresConnectionsAreMadeAgain(t *testing.T) {
	t.Parallel()
	l := open(t, storetest.Postgres(t))
	c := l.start("a", "hi")
	expect.Must(storetest.SQL(t, l.opts).Exec(`SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
		WHERE application_name = current_setting('application_name') AND pid <> pg_backend_pid()`))
	expect.Same(t, l.finish(c).Run.State, run.Succeeded)
}

func TestAPasswordIsNotQuoted(t *testing.T) {
	err := openFails(t, store.Options{URL: "postgres://me:hunter2@127.0.0.1:port/db"}, "not a usable")
	expect.Same(t, strings.Contains(err.Error(), "hunter2"), false)
}

// lateCommitProxy relays connections to PostgreSQL. Once it is armed, it hangs up on the next client
// that sends COMMIT, and passes that COMMIT on half a second later.
func lateCommitProxy(t *testing.T, direct store.Options) (_ store.Options, armed *atomic.Bool) {
	config := expect.Must(pgx.ParseConfig(direct.URL))
	network, address := pgconn.NetworkAddress(config.Host, config.Port)
	listener := expect.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	armed = new(atomic.Bool)
	relay := func(client, server net.Conn) {
		defer func() { _ = server.Close() }()
		data := make([]byte, 1<<16)
		for n, err := client.Read(data); err == nil; n, err = client.Read(data) {
			if bytes.Contains(data[:n], []byte("COMMIT\x00")) && armed.CompareAndSwap(true, false) {
				_ = client.Close()
				time.Sleep(500 * time.Millisecond)
			}
			_, _ = server.Write(data[:n])
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			server := expect.Must(net.Dial(network, address))
			go relay(client, server)
			go func() {
				_, _ = io.Copy(client, server)
				_ = client.Close()
			}()
		}
	}()
	u := expect.Must(url.Parse(direct.URL))
	u.Host = listener.Addr().String()
	query := u.Query()
	query.Del("host")
	query.Set("sslmode", "disable")
	query.Set("default_query_exec_mode", "cache_describe") // so that the text of COMMIT is sent each time
	u.RawQuery = query.Encode()
	return store.Options{URL: u.String()}, armed
}

func TestAClaimWhoseCommitArrivesLateIsFoundAgain(t *testing.T) {
	t.Parallel()
	opts, armed := lateCommitProxy(t, storetest.Postgres(t))
	l := join(t, opts, "a")
	r := l.accept("s", "hi")
	reread := make(chan struct{}, 9)
	l.Watch(store.ChangedCallback, func(context.Context, string) error {
		reread <- struct{}{}
		return nil
	})

	armed.Store(true)
	_, err := l.Claim(t.Context(), plenty)
	expect.Same(t, run.CodeOf(err), run.CodeStorage)
	// The dispatcher does this after a failure. It must see the lost claim, which it then releases.
	again := l.claim(store.Capacity{Total: 9, Active: map[string]bool{}}, "hi")[0]
	expect.Same(t, []any{again.Run.ID, again.Resumed}, []any{r.ID, true})
	<-reread
}
