package importer

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	_ "modernc.org/sqlite" // the driver
)

const stateDatabase = "state/openclaw.sqlite"

func agentDatabase(agent string) string { return "agents/" + agent + "/agent/openclaw-agent.sqlite" }

// database is one of OpenClaw's. A nil one is absent, and has no rows.
type database struct {
	*sql.DB
	path    string
	tempDir string // the folder of its copy, if it took one
}

// database opens one of the folder's, once.
func (f *Folder) database(name string) (db *database, err error) {
	path := f.path(name)
	db = f.databases[name]
	if db != nil || !exists(path) {
		return db, nil
	}
	db, err = openDatabase(path)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	f.databases[name] = db
	return db, nil
}

// openDatabase makes and changes no file beside a database. SQLite would, to read a
// log that a killed gateway left, so a database with one is read from a copy.
func openDatabase(path string) (_ *database, err error) {
	db := &database{path: path}
	address := url.URL{Scheme: "file", OmitHost: true, Path: resolveLinks(path), RawQuery: "mode=ro&immutable=1"}
	for _, suffix := range []string{"-wal", "-journal"} {
		if info, err := os.Stat(address.Path + suffix); err != nil || info.Size() == 0 {
			continue
		}
		db.tempDir, err = os.MkdirTemp("", "reins-import")
		if err != nil {
			return nil, err
		}
		to := filepath.Join(db.tempDir, "copy")
		if err := copyUnchanged(address.Path, to, "", suffix); err != nil {
			return nil, errors.Join(err, os.RemoveAll(db.tempDir))
		}
		address.Path, address.RawQuery = to, ""
		break
	}
	db.DB, _ = sql.Open("sqlite", address.String()) // fails only for an unknown driver
	if _, err := db.hasTable("any"); err != nil {
		return nil, errors.Join(err, db.close())
	}
	return db, nil
}

// copyUnchanged copies the files that have some suffixes, and fails if one changes meanwhile.
func copyUnchanged(from, to string, suffixes ...string) (err error) {
	before := make([]fs.FileInfo, len(suffixes))
	for i, suffix := range suffixes {
		before[i], err = os.Stat(from + suffix)
		if err != nil {
			return err
		}
	}
	for _, suffix := range suffixes {
		out, err := os.OpenFile(to+suffix, os.O_CREATE|os.O_WRONLY, 0o600)
		if err == nil {
			err = copyAndClose(out, from+suffix)
		}
		if err != nil {
			return fmt.Errorf("%w (it is read from a copy, in the folder that TMPDIR names)", err)
		}
	}
	for i, suffix := range suffixes {
		if after, err := os.Stat(from + suffix); err != nil || !sameSizeAndTime(before[i], after) {
			return errors.New("it is being written: stop that gateway first")
		}
	}
	return nil
}

func sameSizeAndTime(a, b fs.FileInfo) bool {
	return a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// copyAndClose copies a file's content to another, and closes that.
func copyAndClose(out *os.File, from string) error {
	in, err := os.Open(from)
	if err == nil {
		_, err = io.Copy(out, in)
		_ = in.Close()
	}
	return errors.Join(err, out.Close())
}

func (db *database) close() error { return errors.Join(db.Close(), os.RemoveAll(db.tempDir)) }

// hasTable reports whether there is a table. Each version of OpenClaw has others.
func (db *database) hasTable(table string) (found bool, err error) {
	if db != nil {
		err = db.QueryRow(`SELECT count(*) > 0 FROM sqlite_schema WHERE name = ?`, table).Scan(&found)
	}
	return found, err
}

// eachRow visits the rows of a query. Their bytes last only until the next.
func (db *database) eachRow(ctx context.Context, visit func(row []sql.RawBytes) error, query string, args ...any) error {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return fmt.Errorf("%s: %w", db.path, err)
	}
	defer func() { _ = rows.Close() }()
	names, _ := rows.Columns()
	row, into := make([]sql.RawBytes, len(names)), make([]any, len(names))
	for i := range row {
		into[i] = &row[i]
	}
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return fmt.Errorf("%s: %w", db.path, err)
		} else if err := visit(row); err != nil {
			return err
		}
	}
	if err := rows.Err(); err != nil {
		return fmt.Errorf("%s: %w", db.path, err)
	}
	return nil
}

// queryRows returns those of a query on a table that need not be there. A fault costs only them.
func (f *Folder) queryRows(name, table, query string, args ...any) (rows [][]string) {
	db, err := f.database(name)
	if found, _ := db.hasTable(table); found {
		err = db.eachRow(context.Background(), func(row []sql.RawBytes) error {
			texts := make([]string, len(row))
			for i, column := range row {
				texts[i] = string(column)
			}
			rows = append(rows, texts)
			return nil
		}, query, args...)
	}
	if err != nil {
		f.addNote("table %s is left out: %v", table, err)
	}
	return rows
}
