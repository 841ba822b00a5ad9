// Package storetest gives tests a real database of each kind.
package storetest

import (
	"crypto/rand"
	"database/sql"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"reins/internal/core/store"
)

// Each runs test on an empty SQLite database and on an empty PostgreSQL one.
func Each(t *testing.T, test func(*testing.T, store.Options)) {
	t.Helper()
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(t, SQLite(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, Postgres(t)) })
}

// SQLite names a new database file.
func SQLite(t testing.TB) store.Options {
	return store.Options{File: filepath.Join(t.TempDir(), "reins.db")}
}

// Postgres makes a schema for one test on the server that REINS_TEST_POSTGRES
// names. Without a server the test is skipped, or fails in CI.
func Postgres(t testing.TB) store.Options {
	t.Helper()
	server := os.Getenv("REINS_TEST_POSTGRES")
	if server == "" {
		skipOutsideCI(t, "set REINS_TEST_POSTGRES to a postgres:// URL to run this")
	}
	u, err := url.Parse(server)
	if err != nil {
		t.Fatal(err)
	}
	db, err := sql.Open("pgx", server)
	if err != nil {
		t.Fatal(err)
	}
	schema := "test_" + strings.ToLower(rand.Text())
	if _, err := db.Exec("CREATE SCHEMA " + schema); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if _, err := db.Exec("DROP SCHEMA " + schema + " CASCADE"); err != nil {
			t.Error(err)
		}
		_ = db.Close()
	})
	query := u.Query()
	query.Set("search_path", schema)
	query.Set("application_name", schema)
	u.RawQuery = query.Encode()
	return store.Options{URL: u.String()}
}

func skipOutsideCI(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// Open opens a store until the test ends.
func Open(t testing.TB, opts store.Options) *store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

// SQL connects to a test's database behind the store's back.
func SQL(t testing.TB, opts store.Options) *sql.DB {
	t.Helper()
	driver, dsn := "pgx", opts.URL
	if dsn == "" {
		driver = "sqlite"
		dsn = "file:" + opts.File + "?_busy_timeout=5000"
	}
	db, err := sql.Open(driver, dsn)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}
