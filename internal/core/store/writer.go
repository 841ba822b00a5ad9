package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"reins/internal/core/run"
)

// maxBatch bounds how long the first write of a batch waits for the last.
const maxBatch = 256

// errDefect marks a write that is wrong in itself, such as one with malformed JSON. Unlike a
// storage error, it is not retried.
var errDefect = errors.New("a write is defective")

// writer owns the one connection that writes.
type writer struct {
	db      database
	feed    *feed
	waiting chan *write
	stop    chan struct{}
	stopped chan struct{}

	// node is this process's number in a cluster, or 0.
	node     atomic.Int64
	evicted  chan struct{}
	evict    func()
	failing  atomic.Bool
	failures atomic.Int64

	woken       chan struct{}
	dispatching sync.Mutex
	dispatcher  Dispatcher
	shouldClaim bool // there may be a run to claim

	conn  *sql.Conn // nil until needed, and after a failure
	stmts map[string]*sql.Stmt
}

type write struct {
	do   func(*tx) error
	err  error
	done chan struct{}
}

// apply keeps one write's panic from taking down every other run with it.
func (wr *write) apply(t *tx) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = t.failed(fmt.Errorf("%w: %v", errDefect, p))
		}
	}()
	return wr.do(t)
}

func startWriter(db database, feed *feed) *writer {
	w := &writer{db: db, feed: feed, waiting: make(chan *write), stop: make(chan struct{}), stopped: make(chan struct{})}
	w.evicted = make(chan struct{})
	w.woken = make(chan struct{}, 1)
	w.evict = sync.OnceFunc(func() { close(w.evicted) })
	go w.run()
	return w
}

// write runs do in a transaction, and returns when that is on disk. ctx can stop it only before it
// begins, because after that the caller must learn the outcome.
func (s *Store) write(ctx context.Context, do func(*tx) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	wr := &write{do: do, done: make(chan struct{})}
	select {
	case s.writer.waiting <- wr:
		<-wr.done
		return wr.err
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-s.writer.stop:
		return run.ErrStopping
	}
}

// writeValue is write for a function with a result.
func writeValue[T any](ctx context.Context, s *Store, do func(*tx) (T, error)) (T, error) {
	var value, zero T
	err := s.write(ctx, func(tx *tx) (err error) {
		value, err = do(tx)
		return err
	})
	if err != nil {
		return zero, err
	}
	return value, nil
}

func (w *writer) run() {
	defer close(w.stopped)
	for {
		var batch []*write
		select {
		case <-w.stop:
			return
		case <-w.woken:
			w.shouldClaim = true
		case first := <-w.waiting:
			batch = append(batch, first)
		}
		batch = w.gather(batch)
		w.commitAndClaim(batch)
		for _, wr := range batch {
			close(wr.done)
		}
	}
}

func (w *writer) gather(batch []*write) []*write {
	for len(batch) < maxBatch {
		select {
		case wr := <-w.waiting:
			batch = append(batch, wr)
		case <-w.woken:
			w.shouldClaim = true
		default:
			return batch
		}
	}
	return batch
}

// commitBatch commits a batch and gives each write its outcome.
func (w *writer) commitBatch(batch []*write) {
	if len(batch) == 0 {
		return
	}
	oneAtFault, err := w.commit(batch)
	if oneAtFault && len(batch) > 1 {
		for _, wr := range batch {
			w.commitBatch([]*write{wr})
		}
		return
	}
	if err != nil {
		err = w.db.dialect.explain(err)
	}
	w.failing.Store(run.CodeOf(err) == run.CodeStorage)
	if w.failing.Load() {
		w.failures.Add(1)
	}
	for _, wr := range batch {
		if err != nil {
			wr.err = err
		}
	}
}

// commit runs a batch as one transaction. oneAtFault reports that a single
// write failed, so the others may yet succeed without it.
func (w *writer) commit(batch []*write) (oneAtFault bool, err error) {
	ctx, cancel := w.db.dialect.batchContext()
	defer cancel()
	t := &tx{ctx: ctx, w: w, node: w.node.Load()}
	if err := w.begin(t); err != nil {
		return false, err
	}
	defer func() {
		if err != nil && t.exec("ROLLBACK") != nil {
			w.disconnect()
		}
	}()
	if err := t.fence(); err != nil {
		return false, err
	}
	for _, wr := range batch {
		t.touched = false
		wr.err = wr.apply(t)
		if wr.err != nil && t.touched {
			return true, wr.err
		}
	}
	if err := t.notify(); err != nil {
		return false, err
	}
	if err := t.exec("COMMIT"); err != nil {
		w.feed.resync() // it may have been committed all the same
		return false, err
	}
	w.feed.publish(t.changes)
	return false, nil
}

// begin starts a transaction, on a new connection if the old one has gone bad
// since its last use.
func (w *writer) begin(t *tx) (err error) {
	if w.conn != nil {
		if err := w.db.dialect.begin(t); err == nil || w.db.dialect.classify(err) == kindLocked {
			return err
		}
	}
	w.disconnect()
	w.conn, err = w.db.writers.Conn(t.ctx)
	if err != nil {
		return err
	}
	w.stmts = map[string]*sql.Stmt{}
	err = w.db.dialect.initConn(t.ctx, w.conn)
	if err == nil {
		err = w.db.dialect.begin(t)
	}
	if err != nil {
		w.disconnect()
	}
	return err
}

// disconnect closes the connection for good, which also ends any transaction.
func (w *writer) disconnect() {
	if w.conn == nil {
		return
	}
	for _, stmt := range w.stmts {
		_ = stmt.Close()
	}
	_ = w.conn.Raw(func(any) error { return driver.ErrBadConn })
	w.conn = nil
}

func (w *writer) close() error {
	close(w.stop)
	<-w.stopped
	w.disconnect()
	return w.db.writers.Close()
}

// tx is one write's view of the batch's transaction.
type tx struct {
	ctx  context.Context
	w    *writer
	node int64
	// touched is set once the write has changed something or met a database error. After that, its
	// failure must roll the transaction back.
	touched bool
	changes []change
}

func (t *tx) prepare(query string) (*sql.Stmt, error) {
	t.touched = t.touched || !strings.HasPrefix(query, "SELECT")
	stmt, ok := t.w.stmts[query]
	if !ok {
		var err error
		stmt, err = t.w.conn.PrepareContext(t.ctx, t.w.db.dialect.bind(query))
		if err != nil {
			return nil, t.failed(err)
		}
		t.w.stmts[query] = stmt
	}
	return stmt, nil
}

func (t *tx) context() context.Context { return t.ctx }

func (t *tx) failed(err error) error {
	t.touched = true
	return err
}

func (t *tx) exec(query string, args ...any) error {
	_, err := t.execAffected(query, args...)
	return err
}

// script runs statements that take no arguments and are not worth preparing.
func (t *tx) script(text string) error {
	t.touched = true
	_, err := t.w.conn.ExecContext(t.ctx, text)
	return err
}

// execAffected is exec, and reports whether any row was affected.
func (t *tx) execAffected(query string, args ...any) (bool, error) {
	stmt, err := t.prepare(query)
	if err != nil {
		return false, err
	}
	result, err := stmt.ExecContext(t.ctx, normalizeArgs(args)...)
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}
