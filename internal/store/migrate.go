package store

import (
	"context"
	"embed"
	"fmt"
	"io/fs"

	"reins/internal/run"
)

// A released migration is never edited: a change is the next file.
//
//go:embed migrations/*.sql
var migrationFiles embed.FS

const versionTable = "schema_versions"

// migrate brings the tables up to date, as one write. Of nodes that start together,
// the first does it and the others find it done. The version is first read on a
// reader's connection, so that a database from the future is not written to.
func (s *Store) migrate(ctx context.Context) error {
	files, err := fs.Glob(migrationFiles, "migrations/*.sql")
	if err != nil {
		return err
	}
	if have, err := s.dialect.version(s.reader(ctx), len(files)); err != nil || have == len(files) {
		return err
	}
	return s.write(ctx, func(tx *tx) error {
		have, err := s.dialect.version(tx, len(files))
		if err == nil {
			err = tx.script(`CREATE TABLE IF NOT EXISTS ` + versionTable + ` (version INTEGER PRIMARY KEY, applied_at BIGINT NOT NULL)`)
		}
		for ; err == nil && have < len(files); have++ {
			text, _ := migrationFiles.ReadFile(files[have]) // it has just been listed
			if err = tx.script(s.dialect.types.Replace(string(text))); err == nil {
				err = tx.exec(`INSERT INTO `+versionTable+` (version, applied_at) VALUES (?, ?)`, have+1, run.Now())
			}
		}
		return err
	})
}

// version returns how many migrations have been applied, and refuses more than are known.
func (d dialect) version(q querier, known int) (int, error) {
	if tables, err := one(q, scalar[int], d.hasVersions); err != nil || tables == 0 {
		return 0, err
	}
	have, err := one(q, scalar[int], `SELECT coalesce(max(version), 0) FROM `+versionTable)
	if have > known {
		err = fmt.Errorf("it has format %d and this Reins knows only up to %d: run the newer Reins that wrote it; nothing was changed", have, known)
	}
	return have, err
}
