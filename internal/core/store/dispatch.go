package store

import (
	"slices"

	"reins/internal/base/wake"
)

// Dispatcher is given runs to work on. Its methods are called by the writer, so they
// must not block, nor use the store.
type Dispatcher interface {
	// Capacity says which runs may be claimed now.
	Capacity() Capacity
	// Start is called after Capacity, before any write of the same transaction returns. more is set
	// if a ready run may have been left for lack of capacity. After an error, runs may have been
	// claimed all the same.
	Start(claims []*Claim, more bool, err error)
}

// Dispatch makes the store claim runs for d in the same transaction that makes them ready, which
// saves an fsync for each run. Dispatch(nil) returns once no more runs will be claimed.
func (s *Store) Dispatch(d Dispatcher) {
	s.writer.dispatching.Lock()
	s.writer.dispatcher = d
	s.writer.dispatching.Unlock()
	s.Wake()
}

// Wake makes the store look for ready runs, after capacity has grown. It does not block.
func (s *Store) Wake() {
	wake.Signal(s.writer.woken)
}

// madeReady says that there may be a run to claim, here or on another node.
func (t *tx) madeReady() {
	t.w.shouldClaim = true
	t.publishToOthers(ChangedQueue, "")
}

// commitAndClaim commits a batch, and adds a last write that claims runs if any may be ready.
func (w *writer) commitAndClaim(batch []*write) {
	w.dispatching.Lock()
	defer w.dispatching.Unlock()
	d := w.dispatcher
	if d == nil {
		w.commitBatch(batch)
		return
	}
	var claims []*Claim
	var more bool
	claim := &write{do: func(t *tx) (err error) {
		if !w.shouldClaim {
			return nil
		}
		claims, more, err = t.claimReady(d.Capacity())
		if !more { // no other node need look
			t.changes = slices.DeleteFunc(t.changes, func(c change) bool { return c.topic == ChangedQueue })
		}
		return err
	}}
	w.commitBatch(append(batch, claim))
	if claim.err != nil {
		claims, more = nil, true
	}
	if w.shouldClaim {
		w.shouldClaim = false
		d.Start(claims, more, claim.err)
	}
}
