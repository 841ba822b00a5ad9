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

// database is one of OpenClaw's SQLite databases. A nil *database stands for a missing file, and
// has no tables.
type database struct {
	*sql.DB
	path    string
	tempDir string // holds the copy, if the database is read from one
}

// database opens a database of the state folder, and caches it. It returns nil if the file does not
// exist.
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

// openDatabase opens a database without writing to its folder. SQLite has to write in order to
// recover a log that a killed gateway left, so a database with a log is read from a temporary copy.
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

// copyUnchanged copies from+suffix to to+suffix for each suffix. It fails if any of the files
// changes during the copy.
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

// copyAndClose copies the file at from into out, and closes out.
func copyAndClose(out *os.File, from string) error {
	in, err := os.Open(from)
	if err == nil {
		_, err = io.Copy(out, in)
		_ = in.Close()
	}
	return errors.Join(err, out.Close())
}

func (db *database) close() error { return errors.Join(db.Close(), os.RemoveAll(db.tempDir)) }

// hasTable reports whether a table exists. The tables differ between versions of OpenClaw.
func (db *database) hasTable(table string) (found bool, err error) {
	if db != nil {
		err = db.QueryRow(`SELECT count(*) > 0 FROM sqlite_schema WHERE name = ?`, table).Scan(&found)
	}
	return found, err
}

// eachRow calls visit for each row of a query. A row's bytes are valid only during that call.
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

// queryRows runs a query on a table of the named database, and returns no rows if either is
// missing. An error becomes a note, and the import continues.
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
