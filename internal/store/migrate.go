package store

import (
	"context"
	"database/sql"
	"embed"
	"fmt"

	"github.com/pressly/goose/v3"
)

// A released migration is never edited: a change is the next file.
//
//go:embed migrations/*.sql
var migrationFiles embed.FS

const versionTable = "schema_versions"

// migrate brings the tables up to date. It reads the version on a reader's
// connection, so that a database from the future is not written to.
func (db database) migrate(ctx context.Context) error {
	files, err := migrationFiles.ReadDir("migrations")
	if err != nil {
		return err
	}
	switch have, err := db.version(ctx); {
	case err != nil:
		return err
	case have == len(files):
		return nil
	case have > len(files):
		return fmt.Errorf("it has format %d and this Reins knows only up to %d: run the newer Reins that wrote it; nothing was changed", have, len(files))
	}

	var steps []*goose.Migration
	for i, file := range files {
		text, err := migrationFiles.ReadFile("migrations/" + file.Name())
		if err != nil {
			return err
		}
		up := func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, db.dialect.types.Replace(string(text)))
			return err
		}
		steps = append(steps, goose.NewGoMigration(int64(i+1), &goose.GoFunc{RunTx: up}, nil))
	}
	// The writer's lock keeps a running gateway's tables from changing under it.
	// The connection goes back to the pool, where it is the only one.
	db.writers.SetMaxOpenConns(1)
	conn, err := db.writers.Conn(ctx)
	if err != nil {
		return err
	}
	err = db.dialect.adopt(ctx, conn)
	_ = conn.Close()
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(db.dialect.goose, db.writers, nil,
		goose.WithGoMigrations(steps...), goose.WithTableName(versionTable), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	return err
}

func (db database) version(ctx context.Context) (version int, err error) {
	var tables int
	if err := db.readers.QueryRowContext(ctx, db.dialect.hasVersions).Scan(&tables); err != nil || tables == 0 {
		return 0, err
	}
	err = db.readers.QueryRowContext(ctx, `SELECT coalesce(max(version_id), 0) FROM `+versionTable).Scan(&version)
	return version, err
}
