package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"strings"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

func sqliteDialect() dialect {
	return dialect{
		types:       strings.NewReplacer("SERIAL_KEY", "INTEGER PRIMARY KEY", "BYTES", "BLOB", "CLUSTERED", "WITHOUT ROWID"),
		hasVersions: `SELECT count(*) FROM sqlite_schema WHERE name = '` + versionTable + `'`,
		begin:       func(t *tx) error { return t.exec("BEGIN IMMEDIATE") },
		shrink:      "PRAGMA incremental_vacuum",
		initConn:    func(context.Context, *sql.Conn) error { return nil },
		// A context that can end costs the driver a goroutine for each statement,
		// and could not stop a stuck fsync anyway.
		batchContext: func() (context.Context, context.CancelFunc) { return context.Background(), func() {} },
		classify: func(err error) errorKind {
			e, ok := errors.AsType[*sqlite.Error](err)
			if !ok {
				return kindOther
			}
			return map[int]errorKind{sqlite3.SQLITE_FULL: kindDiskFull, sqlite3.SQLITE_BUSY: kindLocked, sqlite3.SQLITE_CORRUPT: kindCorrupt, sqlite3.SQLITE_NOTADB: kindCorrupt}[e.Code()&0xff]
		},
	}
}

func sqlitePool(file, query string) *sql.DB {
	dsn := url.URL{Scheme: "file", OmitHost: true, Path: file, RawQuery: "_busy_timeout=5000&" + query}
	db, _ := sql.Open("sqlite", dsn.String()) // fails only for an unknown driver
	return db
}

func openSQLite(opts Options) (database, error) {
	// SQLite would make the file readable by all; its side files copy the mode.
	// An existing file is left alone: closing it would drop this process's locks.
	f, err := os.OpenFile(opts.File, os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		err = f.Close()
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return database{}, fmt.Errorf("make the database: %w", err)
	}
	db := database{
		name: opts.File, dialect: sqliteDialect(),
		// Every commit empties a reader's cache, so a large one would only hold memory.
		readers: sqlitePool(opts.File, "mode=ro&_pragma=cache_size(-256)"),
		// fullfsync makes a commit durable on macOS, whose fsync is not.
		writers: sqlitePool(opts.File, "_auto_vacuum=incremental&_journal_mode=WAL&_synchronous=FULL&_pragma=fullfsync(1)&_pragma=wal_autocheckpoint(3500)&_pragma=journal_size_limit(16777216)"),
	}
	db.readers.SetMaxOpenConns(4)
	db.readers.SetMaxIdleConns(4)
	db.readers.SetConnMaxIdleTime(time.Minute)
	return db, nil
}
