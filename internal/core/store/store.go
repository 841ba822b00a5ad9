package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"

	"github.com/jackc/pgx/v5"

	"reins/internal/core/run"
)

// ErrNotFound is returned for a row that does not exist.
var ErrNotFound = errors.New("not found")

// Store is an open database.
type Store struct {
	dialect dialect
	readers *sql.DB
	reads   sync.Map // SQL text → *sql.Stmt
	writer  *writer
	feed    *feed
	close   func() error
}

// Options say which database to open.
type Options struct {
	// URL names a PostgreSQL database. If it is empty, File names a SQLite one,
	// which the caller must keep other processes from opening.
	URL  string
	File string
	// ReadOnly is for reading a database that another process may be writing.
	ReadOnly bool
}

// Open opens the database, and makes or updates its tables. One that a newer
// version of Reins has written is refused, and is not changed.
func Open(ctx context.Context, opts Options) (*Store, error) {
	open := openSQLite
	if opts.URL != "" {
		open = openPostgres
	}
	db, err := open(opts)
	if err != nil {
		return nil, err
	}
	s := &Store{dialect: db.dialect, readers: db.readers, feed: newFeed()}
	s.writer = startWriter(db, s.feed)
	s.close = sync.OnceValue(func() error {
		s.feed.close()
		return errors.Join(s.readers.Close(), s.writer.close())
	})
	err = s.migrate(ctx)
	if err == nil && !opts.ReadOnly {
		err = s.write(ctx, func(*tx) error { return nil }) // an empty write, so that a read-only database fails the start
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("database %s: %w", db.name, err), s.Close())
	}
	return s, nil
}

// Check returns nil if writes work, and otherwise the reason.
func (s *Store) Check(ctx context.Context) error {
	if !s.writer.failing.Load() {
		return nil
	}
	return s.write(ctx, func(tx *tx) error { return tx.setFact("checked", run.NewID()) })
}

// Failures counts the transactions that failed with a storage error.
func (s *Store) Failures() int64 { return s.writer.failures.Load() }

// Close finishes the write under way and closes the database. It may be called twice.
func (s *Store) Close() error { return s.close() }

// database is what a dialect's open function makes.
type database struct {
	name    string
	dialect dialect
	readers *sql.DB
	writers *sql.DB
	// connect opens a connection for LISTEN. It is nil for SQLite.
	connect func(context.Context) (*pgx.Conn, error)
}
