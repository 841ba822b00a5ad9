package store

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"

	"reins/internal/core/run"
)

// A released migration is never edited: a change is the next file.
//
//go:embed migrations/*.sql
var migrationFiles embed.FS

const versionTable = "schema_versions"

// ErrNewer refuses a database that a newer Reins has written.
var ErrNewer = errors.New("run the newer Reins that wrote it; nothing was changed")

func migrations() []string {
	files, _ := fs.Glob(migrationFiles, "migrations/*.sql") // the pattern is valid
	return files
}

// migrate brings the tables up to date in one transaction. If several nodes start together, the
// first migrates and the others find the work done. The version is first checked on a read-only
// connection, so that a database from a newer Reins is never written to.
func (s *Store) migrate(ctx context.Context) error {
	latest := len(migrations())
	if have, err := s.dialect.version(s.reader(ctx)); err != nil || have == latest {
		return err
	}
	return s.write(ctx, scope{schema: true}, func(tx *tx) error {
		have, err := s.dialect.version(tx)
		if err != nil {
			return err
		}
		return tx.script(s.dialect.upgrade(have, latest))
	})
}

// upgrade returns the script that takes the tables from one version to another.
func (d *dialect) upgrade(from, to int) string {
	script := `CREATE TABLE IF NOT EXISTS ` + versionTable + ` (version INTEGER PRIMARY KEY, applied_at BIGINT NOT NULL);`
	for i, file := range migrations()[from:to] {
		text, _ := migrationFiles.ReadFile(file) // it has just been listed
		script += fmt.Sprintf("\n%s\nINSERT INTO %s (version, applied_at) VALUES (%d, %d);", d.types.Replace(string(text)), versionTable, from+i+1, run.Now().UnixMilli())
	}
	return script
}

// version returns how many migrations have been applied, and refuses more than are known.
func (d *dialect) version(q querier) (int, error) {
	if tables, err := one(q, scalar[int], d.hasVersions); err != nil || tables == 0 {
		return 0, err
	}
	have, err := one(q, scalar[int], `SELECT coalesce(max(version), 0) FROM `+versionTable+` WHERE version > 0`)
	if known := len(migrations()); have > known {
		err = fmt.Errorf("it has format %d and this Reins knows only up to %d: %w", have, known, ErrNewer)
	}
	return have, err
}
