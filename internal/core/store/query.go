package store

import (
	"cmp"
	"context"
	"database/sql"
)

// querier is a transaction or a reader.
type querier interface {
	// send runs a statement, or queues it.
	send(statement)
	// wait returns once all the statements that were sent have run, or one has failed.
	wait() error
}

type statement struct {
	query string
	args  []any
	// read is given the rows. It is nil if they are not needed.
	read func(rows) error
}

// rows is what database/sql's and pgx's results have in common.
type rows interface {
	Next() bool
	Scan(into ...any) error
	Err() error
}

func (s statement) readFrom(r *sql.Rows, err error) error {
	if err != nil {
		return err
	}
	err = s.read(r)
	return cmp.Or(err, r.Close())
}

// reader is a querier that runs each statement at once, outside any transaction.
type reader struct {
	ctx context.Context
	s   *Store
	err error
}

func (s *Store) reader(ctx context.Context) *reader { return &reader{ctx: ctx, s: s} }

func (r *reader) send(s statement) {
	if r.err == nil {
		r.err = s.readFrom(r.query(r.s.dialect.bind(s.query), s.args))
	}
}

func (r *reader) query(text string, args []any) (*sql.Rows, error) {
	if r.s.dialect.shared { // pgx keeps its own prepared statements, where it may
		return r.s.readers.QueryContext(r.ctx, text, args...)
	}
	stmt, ok := r.s.statements.Load(text)
	if !ok {
		prepared, err := r.s.readers.PrepareContext(r.ctx, text)
		if err != nil {
			return nil, err
		}
		stmt, ok = r.s.statements.LoadOrStore(text, prepared)
		if ok {
			_ = prepared.Close()
		}
	}
	return stmt.(*sql.Stmt).QueryContext(r.ctx, args...)
}

func (r *reader) wait() error {
	if r.err != nil && r.ctx.Err() != nil {
		return context.Cause(r.ctx)
	}
	return r.s.dialect.explain(r.err)
}

// scanner lists where a row's columns go in a T.
type scanner[T any] func(*T) []any

func scalar[T any](v *T) []any { return []any{v} }

// result is the answer to a query that has been sent, and may not have run yet.
type result[T any] struct {
	q    querier
	rows []T
	done bool
}

// ask sends a query without waiting for it. Ask for everything before using any result, so that all
// the queries share one round trip.
func ask[T any](q querier, into scanner[T], query string, args ...any) *result[T] {
	r := &result[T]{q: q}
	q.send(statement{query, normalizeArgs(args), func(rows rows) error {
		err := scanRows(rows, into, func(v T) bool {
			r.rows = append(r.rows, v)
			return true
		})
		r.done = err == nil
		return err
	}})
	return r
}

// all waits for the rows.
func (r *result[T]) all() ([]T, error) {
	if !r.done {
		if err := r.q.wait(); err != nil {
			return nil, err
		}
	}
	return r.rows, nil
}

// one waits for the first row, and returns ErrNotFound if there is none.
func (r *result[T]) one() (value T, err error) {
	list, err := r.all()
	if len(list) == 0 {
		return value, cmp.Or(err, ErrNotFound)
	}
	return list[0], nil
}

func all[T any](q querier, into scanner[T], query string, args ...any) ([]T, error) {
	return ask(q, into, query, args...).all()
}

func one[T any](q querier, into scanner[T], query string, args ...any) (T, error) {
	return ask(q, into, query, args...).one()
}

// each calls visit for each row of a query, until it returns false.
func each[T any](q querier, into scanner[T], visit func(T) bool, query string, args ...any) error {
	q.send(statement{query, normalizeArgs(args), func(rows rows) error { return scanRows(rows, into, visit) }})
	return q.wait()
}

func scanRows[T any](rows rows, into scanner[T], visit func(T) bool) error {
	for rows.Next() {
		var v T
		if err := rows.Scan(into(&v)...); err != nil {
			return err
		}
		if !visit(v) {
			break
		}
	}
	return rows.Err()
}
