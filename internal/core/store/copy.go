package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

// ErrUsed refuses to fill a database that Reins has used before.
var ErrUsed = errors.New("it holds Reins's tables already, and a copy replaces nothing")

// ProgressFunc is called for each row that a copy or a check reads. It may be nil.
type ProgressFunc func(table string)

// CopyStats describes a finished copy.
type CopyStats struct {
	Format int
	// Rows has each table's row count.
	Rows map[string]int64
}

// Copy fills a database that Reins has never used from another, whole or not at
// all. The copy has the original's format, which Open brings up to date.
func Copy(ctx context.Context, from, to Options, progress ProgressFunc) (CopyStats, error) {
	s, err := openSnapshot(ctx, from)
	if err != nil {
		return CopyStats{}, err
	}
	defer s.close()
	return s.copyTo(ctx, to, progress, nil)
}

// copyTo copies every table. last, if set, may add to the copy before it is committed.
func (s *snapshot) copyTo(ctx context.Context, to Options, progress ProgressFunc, last func(*sql.Conn, map[string]checksum) error) (CopyStats, error) {
	sums := map[string]checksum{}
	fill := func(c *connection) error {
		if _, err := c.ExecContext(ctx, c.dialect.upgrade(0, s.format)); err != nil {
			return c.wrap(fmt.Errorf("make the tables: %w: it needs an empty schema in which this user may create them", err))
		}
		load := loadSQLite
		if to.URL != "" {
			load = loadPostgres
		}
		for _, t := range s.tables {
			var err error
			sums[t.name], err = s.read(ctx, t, progress, func(next nextRow) error { return load(ctx, c.Conn, t, next) })
			if err != nil {
				return err
			}
		}
		if last == nil {
			return nil
		}
		return last(c.Conn, sums)
	}
	if to.URL != "" {
		err := create(ctx, to, fill)
		return s.copied(sums), err
	}
	err := createFile(to.File, func(draft string) error { return create(ctx, Options{File: draft}, fill) })
	return s.copied(sums), err
}

func (s *snapshot) copied(sums map[string]checksum) CopyStats {
	c := CopyStats{Format: s.format, Rows: map[string]int64{}}
	for name, sum := range sums {
		c.Rows[name] = sum.rows
	}
	return c
}

// create runs fill in one transaction on a database that has no Reins tables. If two calls race,
// the second fails to create the tables.
func create(ctx context.Context, to Options, fill func(*connection) error) error {
	// A new file gets its real name only when it is complete, so it needs no journal.
	c, err := connect(ctx, to, "_auto_vacuum=incremental&_journal_mode=OFF&_synchronous=OFF", "BEGIN")
	if err != nil {
		return err
	}
	defer c.close()
	switch format, err := c.dialect.version(c); {
	case err != nil:
		return c.wrap(err)
	case format > 0:
		return c.wrap(ErrUsed)
	}
	err = fill(c)
	if err == nil {
		_, err = c.ExecContext(context.WithoutCancel(ctx), "COMMIT")
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case c.dialect.classify(err) == kindDiskFull:
		return fmt.Errorf("the disk that the copy goes to is full: free some space, then try again (%w)", err)
	}
	return err
}

// createFile lets write fill a private temporary file, and gives that its real name once it is on
// disk. It never replaces an existing file.
func createFile(name string, write func(draft string) error) error {
	// SQLite would replay another database's log into the new file.
	for _, taken := range []string{name, name + "-wal", name + "-journal"} {
		if _, err := os.Lstat(taken); err == nil {
			return fmt.Errorf("%s: %w", taken, fs.ErrExist)
		}
	}
	draft, err := os.CreateTemp(filepath.Dir(name), filepath.Base(name)+".partial-*")
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot write in %s: %w", filepath.Dir(name), e.Err)
	} else if err != nil {
		return err
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	if err := errors.Join(write(draft.Name()), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Link(draft.Name(), name); err != nil {
		// Where there are no hard links, an empty file reserves the name.
		held, err := os.OpenFile(name, os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		if err := errors.Join(held.Close(), os.Rename(draft.Name(), name)); err != nil {
			return errors.Join(err, os.Remove(name))
		}
	}
	if folder, err := os.Open(filepath.Dir(name)); err == nil {
		_, _ = folder.Sync(), folder.Close() // not every file system can
	}
	return nil
}

func loadSQLite(ctx context.Context, to *sql.Conn, t table, next nextRow) error {
	insert, err := to.PrepareContext(ctx, `INSERT INTO `+quoted(t.name)+` (`+quoted(t.columns...)+`) VALUES (?`+strings.Repeat(", ?", len(t.columns)-1)+`)`)
	if err != nil {
		return err
	}
	defer func() { _ = insert.Close() }()
	for {
		row, err := next()
		if row == nil {
			return err
		}
		// next checks ctx. Passing ctx here would cost a goroutine for each row.
		if _, err := insert.ExecContext(context.Background(), row...); err != nil {
			return err
		}
	}
}

func loadPostgres(ctx context.Context, to *sql.Conn, t table, next nextRow) error {
	err := to.Raw(func(conn any) error {
		_, err := conn.(*stdlib.Conn).Conn().CopyFrom(ctx, pgx.Identifier{t.name}, t.columns, pgx.CopyFromFunc(next))
		return err
	})
	if err == nil && t.serial != "" {
		// Copied keys do not advance the sequence. For a key that has none, this does nothing.
		_, err = to.ExecContext(ctx, `SELECT setval(pg_get_serial_sequence($1, $2), max(`+quoted(t.serial)+`)) FROM `+quoted(t.name), quoted(t.name), t.serial)
	}
	if err == nil { // so that the first queries are planned for the rows that there are
		_, err = to.ExecContext(ctx, `ANALYZE `+quoted(t.name))
	}
	return err
}

func quoted(names ...string) string { return `"` + strings.Join(names, `", "`) + `"` }
