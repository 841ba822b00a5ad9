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
	// Start follows Room, before any write of the same transaction returns. more is set
	// if some run may have been left for lack of room. After an error, runs may have
	// been claimed all the same.
	Start(claims []*Claim, more bool, err error)
}

// Dispatch has runs claimed for d by the very transaction that makes them ready, which
// spares each an fsync. With nil, it returns once no more will be.
func (s *Store) Dispatch(d Dispatcher) {
	s.writer.dispatching.Lock()
	s.writer.dispatcher = d
	s.writer.dispatching.Unlock()
	s.Wake()
}

// Wake has the ready runs looked at, since there may be room that there was not. It does not block.
func (s *Store) Wake() {
	wake.Up(s.writer.woken)
}

// madeReady says that there may be a run to claim, here or on another node.
func (t *tx) madeReady() {
	t.w.shouldClaim = true
	t.publishToOthers(ChangedQueue, "")
}

// commitAndClaim settles a batch, with a last write that claims runs if there is cause to.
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
