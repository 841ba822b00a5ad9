package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"reins/internal/base/retry"
	"reins/internal/core/run"
)

const (
	// maxBatch bounds how long the first write of a batch waits for the last, and how many locks a
	// batch holds.
	maxBatch = 256
	// A batch waits this long for another program's lock, and for the locks of other nodes.
	maxForeignLockWait = 10 * time.Second
	maxBatchTime       = 30 * time.Second
)

// writer owns the one connection that writes.
type writer struct {
	db      *database
	feed    *feed
	waiting chan *write
	woken   chan struct{}
	stop    chan struct{}
	stopped chan struct{}

	member    atomic.Pointer[member]
	evicted   chan struct{}
	evict     func()
	failing   atomic.Bool
	failures  atomic.Int64
	busySince atomic.Pointer[time.Time] // nil between batches

	dispatching sync.Mutex
	dispatcher  Dispatcher
	// shouldClaim is set when the next batch must look for ready runs, and backlog if the last look
	// left some.
	shouldClaim, backlog bool

	// unconfirmed is set after a batch whose outcome is unknown. Its commit may still be under way, so
	// watchers are told to reread only once a later batch has committed.
	unconfirmed bool

	conn writeConn // nil until needed, and after a failure
}

type write struct {
	scope
	do   func(*tx) error
	err  error
	done chan struct{}
}

func startWriter(db *database, feed *feed) *writer {
	w := &writer{
		db: db, feed: feed, waiting: make(chan *write), woken: make(chan struct{}, 1),
		stop: make(chan struct{}), stopped: make(chan struct{}), evicted: make(chan struct{}),
	}
	w.member.Store(&member{})
	w.evict = sync.OnceFunc(func() { close(w.evicted) })
	go w.run()
	return w
}

// write runs do in a transaction, and returns when that is on disk. ctx can stop it only before it
// begins, because after that the caller must learn the outcome.
func (s *Store) write(ctx context.Context, scope scope, do func(*tx) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	wr := &write{scope: scope, do: do, done: make(chan struct{})}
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
func writeValue[T any](ctx context.Context, s *Store, scope scope, do func(*tx) (T, error)) (T, error) {
	var value, zero T
	err := s.write(ctx, scope, func(tx *tx) (err error) {
		value, err = do(tx)
		return err
	})
	if err != nil {
		return zero, err
	}
	return value, nil
}

// exec is write for one statement.
func (s *Store) exec(ctx context.Context, query string, args ...any) error {
	return s.write(ctx, alone(), func(tx *tx) error {
		tx.exec(query, args...)
		return nil
	})
}

func (w *writer) run() {
	defer close(w.stopped)
	for {
		var writes []*write
		select {
		case <-w.stop:
			return
		case <-w.woken:
			w.shouldClaim = true
		case first := <-w.waiting:
			writes = append(writes, first)
		}
		writes = w.gather(writes)
		w.busySince.Store(new(time.Now()))
		w.dispatching.Lock()
		w.commit(writes, w.dispatcher)
		w.dispatching.Unlock()
		w.busySince.Store(nil)
		for _, wr := range writes {
			close(wr.done)
		}
	}
}

func (w *writer) gather(writes []*write) []*write {
	for len(writes) < maxBatch {
		select {
		case wr := <-w.waiting:
			writes = append(writes, wr)
		case <-w.woken:
			w.shouldClaim = true
		default:
			return writes
		}
	}
	return writes
}

// commit gives each write its outcome. With a dispatcher, it also claims runs in the same transaction.
func (w *writer) commit(writes []*write, d Dispatcher) {
	if len(writes) == 0 && d == nil {
		return
	}
	b, err := w.tryUntilUnlocked(writes, d)
	kind := w.db.dialect.classify(err)
	// These failures are no single write's doing.
	general := kind == kindLocked || kind == kindUnreachable || errors.Is(err, run.ErrStopping)
	if err != nil && !general && (len(writes) > 1 || len(writes) == 1 && b.claimer.used()) && !b.mayHaveCommitted() {
		for _, wr := range writes {
			w.commit([]*write{wr}, nil)
		}
		w.shouldClaim = true
		w.commit(nil, d)
		return
	}
	switch {
	case err == nil:
		w.feed.publish(b.changes)
		if w.unconfirmed {
			w.unconfirmed = false
			w.feed.resync()
		}
	case errors.Is(err, errEvicted):
		w.evict()
	case b.mayHaveCommitted():
		w.unconfirmed = true
	}
	if !b.refused {
		err = w.db.dialect.explain(err)
	}
	w.failing.Store(run.CodeOf(err) == run.CodeStorage)
	if w.failing.Load() {
		w.failures.Add(1)
	}
	for _, wr := range writes {
		if err != nil {
			wr.err = err
		}
	}
	if b.claimer.used() {
		w.shouldClaim = false
		w.backlog = b.claimer.start(err)
	}
}

// mayHaveCommitted reports whether a failed batch's outcome is unknown. PostgreSQL's refusal of a
// statement is certain, because it then skips the COMMIT behind it.
func (b *batch) mayHaveCommitted() bool { return b.commitSent && !isRefusal(b.err) }

var lockBackoff = retry.Backoff{Min: 5 * time.Millisecond, Max: 100 * time.Millisecond}

// tryUntilUnlocked tries a batch again after a lock timeout or a deadlock on PostgreSQL, and once
// after finding its connection stale. It returns the last try.
func (w *writer) tryUntilUnlocked(writes []*write, d Dispatcher) (*batch, error) {
	began := time.Now()
	for tries := 0; ; tries++ {
		reused := w.conn != nil
		b := w.try(writes, d)
		kind := w.db.dialect.classify(b.err)
		conn, _ := w.conn.(*postgresConn)
		switch {
		case b.err == nil || b.mayHaveCommitted():
		case reused && kind == kindUnreachable && time.Since(began) < maxForeignLockWait:
			continue
		case conn != nil && kind == kindLocked:
			foreign := conn.endStalledNodes()
			if foreign && time.Since(began) > maxForeignLockWait {
				break
			}
			if time.Since(began) > maxBatchTime {
				return b, fmt.Errorf("%w: %w", errOwnLock, b.err)
			}
			time.Sleep(lockBackoff.Delay(tries))
			continue
		}
		return b, b.err
	}
}

// try runs a batch once. After a failure, it leaves the connection rolled back or closed.
func (w *writer) try(writes []*write, d Dispatcher) *batch {
	ctx, cancel := context.WithTimeout(context.Background(), maxBatchTime)
	defer cancel()
	self := w.member.Load()
	b := &batch{ctx: ctx, dialect: w.db.dialect, member: self, node: self.n, credit: map[string]*creditHead{}}
	if d != nil {
		b.claimer = &claimer{dispatcher: d, shouldLook: w.shouldClaim, backlog: w.backlog}
	}
	if w.conn == nil {
		w.conn, b.err = w.db.dial(ctx)
		if b.err != nil {
			return b
		}
	}
	b.conn = w.conn
	if b.commit(writes) != nil && w.conn.rollback() != nil {
		w.disconnect()
	}
	return b
}

// disconnect closes the connection, which also ends any transaction.
func (w *writer) disconnect() {
	if w.conn != nil {
		w.conn.close()
		w.conn = nil
	}
}

func (w *writer) close() {
	close(w.stop)
	<-w.stopped
	w.disconnect()
}
