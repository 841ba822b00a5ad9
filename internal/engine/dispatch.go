package engine

import (
	"context"
	"slices"

	"reins/internal/run"
	"reins/internal/store"
)

// slots counts the workers that are at work. Only the dispatcher hands slots
// out, so what it has counted as free stays free while it claims.
type slots struct {
	total, inUse int
	held         map[string]int // by agent
	// wanted are the workers whose wait is over. They go before new runs.
	wanted []*worker
}

func (s *slots) take(w *worker) {
	w.hasSlot = true
	s.inUse++
	if !w.hasShare {
		w.hasShare = true
		s.held[w.agentID]++
	}
}

// give takes back a worker's slot and, unless it is to keep that, its share of
// its agent's limit.
func (s *slots) give(w *worker, keepShare bool) {
	s.wanted = slices.DeleteFunc(s.wanted, func(other *worker) bool { return other == w })
	if w.hasSlot {
		w.hasSlot = false
		s.inUse--
	}
	if w.hasShare && !keepShare {
		w.hasShare = false
		if s.held[w.agentID]--; s.held[w.agentID] == 0 {
			delete(s.held, w.agentID)
		}
	}
}

// room serves the workers that want a slot back, and returns what is left.
func (s *slots) room(limits map[string]int) store.Capacity {
	s.wanted = slices.DeleteFunc(s.wanted, func(w *worker) bool {
		if limit, ok := limits[w.agentID]; s.inUse >= s.total || ok && !w.hasShare && s.held[w.agentID] >= limit {
			return false
		}
		s.take(w)
		close(w.granted)
		return true
	})
	room := store.Capacity{Total: s.total - s.inUse, Agents: make(map[string]int, len(limits))}
	for agent, limit := range limits {
		room.Agents[agent] = limit - s.held[agent]
	}
	return room
}

// Wake has the engine look for runs to start.
func (e *Engine) Wake() {
	select {
	case e.wakeUp <- struct{}{}:
	default:
	}
}

// dispatch claims runs whenever there may be room and work, until ctx ends.
// The workers that it starts live until life ends.
func (e *Engine) dispatch(ctx, life context.Context) {
	for {
		unsure, limitsChanged := false, e.opts.Agents.Changed()
		err := e.Persist(ctx, func() error {
			// A claim whose commit was not confirmed may hold runs that nobody has.
			if unsure {
				if _, err := e.store.Release(ctx, e.workerIDs()); err != nil {
					return err
				}
			}
			unsure = true
			return e.claim(ctx, life)
		})
		if err != nil && ctx.Err() == nil {
			e.opts.Log.Error("runs could not be started", "err", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-e.wakeUp:
		case <-limitsChanged:
		}
	}
}

func (e *Engine) claim(ctx, life context.Context) error {
	e.claiming.Lock()
	defer e.claiming.Unlock()

	e.mu.Lock()
	room := e.slots.room(e.opts.Agents.Limits())
	if e.opts.OnDemand {
		room.Sessions = append([]string{}, e.demanded...)
	}
	e.mu.Unlock()
	if room.Total == 0 {
		return nil
	}
	room.Takes, room.Everywhere = e.opts.Takes, e.opts.Agents.Outside()
	for _, a := range e.opts.Agents.Placed() {
		if e.opts.Away != nil && e.opts.Away(a.Runner) {
			room.Away = append(room.Away, a.ID)
		}
	}

	claims, err := e.store.Claim(ctx, room)
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, c := range claims {
		w := newWorker(life, e, c)
		e.workers[c.Run.ID] = w
		e.slots.take(w)
		e.working.Go(w.work)
	}
	return err
}

func (e *Engine) workerIDs() map[string]bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	ids := make(map[string]bool, len(e.workers))
	for id := range e.workers {
		ids[id] = true
	}
	return ids
}

// demand has an OnDemand engine work on a run's session.
func (e *Engine) demand(r run.Run) {
	if !e.opts.OnDemand || r.State.Ended() {
		return
	}
	e.mu.Lock()
	if !slices.Contains(e.demanded, r.SessionKey) {
		e.demanded = append(e.demanded, r.SessionKey)
	}
	e.mu.Unlock()
	e.Wake()
}

// yield gives up a worker's slot.
func (e *Engine) yield(w *worker) {
	agent, _ := e.opts.Agents.Get(w.agentID)
	_, keepShare := agent.Limit()
	e.mu.Lock()
	e.slots.give(w, keepShare)
	e.mu.Unlock()
	if e.draining.Load() {
		w.stop(run.ErrStopping)
	}
	e.Wake()
}

// regain waits until a worker has a slot again.
func (e *Engine) regain(w *worker) error {
	granted := make(chan struct{})
	e.mu.Lock()
	if w.ctx.Err() == nil { // a worker that has retired would never give it back
		w.granted = granted
		e.slots.wanted = append(e.slots.wanted, w)
	}
	e.mu.Unlock()
	e.Wake()
	select {
	case <-granted:
		return nil
	case <-w.ctx.Done():
		return context.Cause(w.ctx)
	}
}

// retire forgets a worker.
func (e *Engine) retire(w *worker) {
	e.mu.Lock()
	e.slots.give(w, false)
	delete(e.workers, w.runID)
	e.mu.Unlock()
	e.Wake()
}
