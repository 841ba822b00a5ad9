package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"reins/internal/core/run"
)

// querier is a transaction or a reader.
type querier interface {
	context() context.Context
	prepare(query string) (*sql.Stmt, error)
	// failed is called with each database error, and returns the error to report.
	failed(error) error
}

type reader struct {
	ctx context.Context
	s   *Store
}

func (s *Store) reader(ctx context.Context) reader { return reader{ctx, s} }

func (r reader) context() context.Context { return r.ctx }

func (r reader) failed(err error) error {
	if r.ctx.Err() != nil {
		return context.Cause(r.ctx)
	}
	return r.s.dialect.explain(err)
}

func (r reader) prepare(query string) (*sql.Stmt, error) {
	if stmt, ok := r.s.reads.Load(query); ok {
		return stmt.(*sql.Stmt), nil
	}
	stmt, err := r.s.readers.PrepareContext(r.ctx, r.s.dialect.bind(query))
	if err != nil {
		return nil, r.failed(err)
	}
	kept, raced := r.s.reads.LoadOrStore(query, stmt)
	if raced {
		_ = stmt.Close()
	}
	return kept.(*sql.Stmt), nil
}

// scanner lists where a row's columns go in a T.
type scanner[T any] func(*T) []any

func scalar[T any](v *T) []any { return []any{v} }

// each calls visit for each row of a query, until it returns false.
func each[T any](q querier, into scanner[T], visit func(T) bool, query string, args ...any) error {
	stmt, err := q.prepare(query)
	if err != nil {
		return err
	}
	rows, err := stmt.QueryContext(q.context(), normalizeArgs(args)...)
	if err != nil {
		return q.failed(err)
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		var v T
		if err := rows.Scan(into(&v)...); err != nil {
			return q.failed(err)
		}
		if !visit(v) {
			break
		}
	}
	if err := rows.Err(); err != nil {
		return q.failed(err)
	}
	if err := rows.Close(); err != nil {
		return q.failed(err)
	}
	return nil
}

func all[T any](q querier, into scanner[T], query string, args ...any) ([]T, error) {
	var list []T
	err := each(q, into, func(v T) bool { list = append(list, v); return true }, query, args...)
	return list, err
}

// one returns a query's only row, or ErrNotFound.
func one[T any](q querier, into scanner[T], query string, args ...any) (value T, err error) {
	list, err := all(q, into, query, args...)
	switch {
	case err != nil:
		return value, err
	case len(list) == 0:
		return value, ErrNotFound
	}
	return list[0], nil
}

// normalizeArgs replaces what PostgreSQL refuses in text, so that looking up a
// strange name finds nothing, as it does on SQLite.
func normalizeArgs(args []any) []any {
	for i, arg := range args {
		switch v := arg.(type) {
		case string:
			if clean := strings.ReplaceAll(strings.ToValidUTF8(v, "\uFFFD"), "\x00", "\uFFFD"); clean != v {
				args[i] = clean
			}
		case []byte:
			if v == nil {
				args[i] = []byte{} // not NULL
			}
		case time.Time:
			args[i] = int64(0)
			if !v.IsZero() {
				args[i] = v.UnixMilli()
			}
		}
	}
	return args
}

// millis scans a time column, in which 0 means none.
type millis struct{ t *time.Time }

func (m millis) Scan(src any) error {
	ms, ok := src.(int64)
	if !ok {
		return fmt.Errorf("a time column holds %T", src)
	}
	if ms != 0 {
		*m.t = time.UnixMilli(ms)
	}
	return nil
}

// jsonColumn scans a JSON column, and adds its length to size if that is set.
type jsonColumn struct {
	into any
	size *int
}

func (d jsonColumn) Scan(src any) error {
	var text []byte
	switch v := src.(type) {
	case nil:
		return nil
	case string:
		text = []byte(v)
	case []byte:
		text = v
	}
	if d.size != nil {
		*d.size += len(text)
	}
	return json.Unmarshal(text, d.into)
}

// encode panics on a value that is not valid JSON, so that nothing unreadable is stored.
// write.apply recovers.
func encode(v any) string { return string(run.JSON(v)) }

// conditions builds a WHERE clause from the filters that are set.
type conditions struct {
	clauses []string
	args    []any
}

func (c *conditions) add(when bool, clause string, args ...any) {
	if when {
		c.clauses = append(c.clauses, clause)
		c.args = append(c.args, args...)
	}
}

func (c *conditions) where() string {
	if len(c.clauses) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(c.clauses, " AND ")
}

// Page asks for part of a list. Cursor is empty, or what the page before returned.
type Page struct {
	Limit  int // 100 if not set
	Cursor string
}

// maxPageBytes ends a page early when its rows are large.
const maxPageBytes = 8 << 20

// position splits a cursor into its number and its name.
func (p Page) position() (n int64, name string, err error) {
	if p.Cursor == "" {
		return 0, "", nil
	}
	number, name, _ := strings.Cut(p.Cursor, ".")
	n, err = strconv.ParseInt(number, 10, 64)
	if err != nil {
		return 0, "", run.Errorf(run.CodeInvalid, "cursor is not one that this list gave: pass next_cursor unchanged")
	}
	return n, name, nil
}

func cursor(n int64, name string) string {
	return strings.TrimSuffix(strconv.FormatInt(n, 10)+"."+name, ".")
}

// listed is a row of a paged list.
type listed[T any] interface {
	// item returns the row's value, its cursor and its size.
	item() (T, string, int)
}

// paged adds a LIMIT to a query and runs it. next is "" on the last page.
func paged[T any, R listed[T]](q querier, into scanner[R], limit int, query string, args ...any) (list []T, next string, err error) {
	if limit <= 0 {
		limit = 100
	}
	var last string
	var size int
	err = each(q, into, func(row R) bool {
		if len(list) == limit || size > maxPageBytes {
			next = last
			return false
		}
		v, at, n := row.item()
		list = append(list, v)
		last = at
		size = size + n
		return true
	}, query+" LIMIT ?", append(args, limit+1)...)
	return list, next, err
}
