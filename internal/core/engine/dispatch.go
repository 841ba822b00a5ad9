package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"reins/internal/core/run"
	"reins/internal/core/store"
)

// slots counts the workers that are active. Only the dispatcher hands out slots, so a slot that it
// counted as free stays free while it claims runs.
type slots struct {
	total, inUse int
	held         map[string]int // by agent
	// waiting are idle workers that are ready to continue. They get slots before new runs do.
	waiting []*worker
}

func (s *slots) acquire(w *worker) {
	w.hasSlot = true
	s.inUse++
	if !w.hasShare {
		w.hasShare = true
		s.held[w.agentID]++
	}
}

// release frees a worker's slot. Unless keepShare is set, the worker also stops counting toward its
// agent's limit.
func (s *slots) release(w *worker, keepShare bool) {
	s.waiting = slices.DeleteFunc(s.waiting, func(other *worker) bool { return other == w })
	if w.hasSlot {
		w.hasSlot = false
		s.inUse--
	}
	if w.hasShare && !keepShare {
		w.hasShare = false
		s.held[w.agentID]--
		if s.held[w.agentID] == 0 {
			delete(s.held, w.agentID)
		}
	}
}

// capacity first gives slots to waiting workers, and then returns what is left for new runs.
func (s *slots) capacity(limits map[string]int) store.Capacity {
	s.waiting = slices.DeleteFunc(s.waiting, func(w *worker) bool {
		if limit, ok := limits[w.agentID]; s.inUse >= s.total || ok && !w.hasShare && s.held[w.agentID] >= limit {
			return false
		}
		s.acquire(w)
		close(w.granted)
		return true
	})
	room := store.Capacity{Total: s.total - s.inUse, Agents: make(map[string]int, len(limits))}
	for agent, limit := range limits {
		room.Agents[agent] = limit - s.held[agent]
	}
	return room
}

// Wake makes the engine look for runs to start.
func (e *Engine) Wake() { e.store.Wake() }

// dispatcher is the engine's store.Dispatcher. The workers that it starts stop when engineCtx ends.
type dispatcher struct {
	e         *Engine
	engineCtx context.Context
	// failures counts consecutive claims whose commit was not confirmed.
	failures int
	retry    *time.Timer
}

// dispatch lets the store claim runs for this engine until ctx ends.
func (e *Engine) dispatch(ctx, engineCtx context.Context) {
	d := &dispatcher{e: e, engineCtx: engineCtx, retry: time.AfterFunc(0, e.Wake)}
	e.store.Dispatch(d)
	defer d.retry.Stop()
	defer e.store.Dispatch(nil)
	for {
		limitsChanged := e.opts.Agents.Changed()
		e.Wake()
		select {
		case <-ctx.Done():
			return
		case <-limitsChanged:
		}
	}
}

// Capacity implements store.Dispatcher.
func (d *dispatcher) Capacity() store.Capacity {
	e := d.e
	e.mu.Lock()
	defer e.mu.Unlock()
	e.backlog = true // Start corrects this
	room := e.slots.capacity(e.opts.Agents.Limits())
	room.CanRun = e.opts.CanRun
	room.ClusterWide = e.opts.Agents.External()
	if e.opts.OnDemand {
		room.Sessions = append([]string{}, e.demanded...)
	}
	if d.failures > 0 {
		room.Active = make(map[string]bool, len(e.workers))
		for id := range e.workers {
			room.Active[id] = true
		}
	}
	return room
}

// Start implements store.Dispatcher.
func (d *dispatcher) Start(claims []*store.Claim, more bool, err error) {
	e := d.e
	switch {
	case err == nil:
		d.failures = 0
		e.dispatchErr.Store(nil)
	case !errors.Is(err, run.ErrStopping):
		e.opts.Log.Error("runs could not be started, and wait until they can", "err", err)
		d.retry.Reset(storeBackoff.Delay(d.failures))
		d.failures++
		e.dispatchErr.Store(&err)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.backlog = more
	for _, c := range claims {
		w := newWorker(d.engineCtx, e, c)
		ahead := e.lastWorker[c.Run.SessionKey]
		e.workers[w.runID], e.lastWorker[w.sessionKey] = w, w
		if w.parentID != "" {
			e.subtasks[w.parentID] = append(e.subtasks[w.parentID], w.runID)
		}
		e.slots.acquire(w)
		e.working.Go(func() { w.begin(ahead) })
	}
}

// releaseSlot frees a worker's slot, and wakes the dispatcher if anything is waiting for one. The
// caller holds e.mu.
func (e *Engine) releaseSlot(w *worker, keepShare bool) {
	e.slots.release(w, keepShare)
	if e.backlog || len(e.slots.waiting) > 0 {
		e.Wake()
	}
}

// demand tells an OnDemand engine to work on a run's session.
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

// pauseSlot frees the slot of a worker that is about to wait.
func (e *Engine) pauseSlot(w *worker) {
	agent, _ := e.opts.Agents.Get(w.agentID)
	keepShare := agent.Capabilities.Concurrency.External
	e.mu.Lock()
	e.releaseSlot(w, keepShare)
	e.mu.Unlock()
	if e.draining.Load() {
		w.stop(run.ErrStopping)
	}
}

// reacquireSlot waits until a worker has a slot again.
func (e *Engine) reacquireSlot(w *worker) error {
	granted := make(chan struct{})
	e.mu.Lock()
	if w.ctx.Err() == nil { // a stopped worker would never release the slot
		w.granted = granted
		e.slots.waiting = append(e.slots.waiting, w)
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

func (e *Engine) removeWorker(w *worker) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.releaseSlot(w, false)
	if e.workers[w.runID] == w { // a stale worker may have been replaced already
		delete(e.workers, w.runID)
	}
	if i := slices.Index(e.subtasks[w.parentID], w.runID); i >= 0 {
		e.subtasks[w.parentID] = slices.Delete(e.subtasks[w.parentID], i, i+1)
	}
	if len(e.subtasks[w.parentID]) == 0 {
		delete(e.subtasks, w.parentID)
	}
	if e.lastWorker[w.sessionKey] == w {
		delete(e.lastWorker, w.sessionKey)
	}
}
