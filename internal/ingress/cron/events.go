package cron

import (
	"context"
	"time"

	"reins/internal/base/wake"
	"reins/internal/core/run"
	"reins/internal/core/store"
)

// maxUnread is the size of a watcher's buffer. A watcher whose buffer is full misses events.
const maxUnread = 64

// Event is a change to a schedule, made on any node.
type Event struct {
	store.ScheduleChange
	NextAt time.Time
	// Run is the firing that has started or finished.
	Run *run.Run
}

// Watch returns a channel that receives events until stop is called.
func (c *Scheduler) Watch() (events <-chan Event, stop func()) {
	ch := make(chan Event, maxUnread)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watchers[ch] = true
	return ch, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.watchers, ch)
	}
}

// handleChange wakes the loop and notifies the watchers when the store reports a change.
func (c *Scheduler) changed(ctx context.Context, change store.ScheduleChange) {
	wake.Up(c.wakeUp)
	c.mu.Lock()
	watched := len(c.watchers) > 0
	c.mu.Unlock()
	if !watched || change.Action == "" {
		return
	}
	e := Event{ScheduleChange: change}
	if s, err := c.store.Schedule(ctx, change.ID); err == nil {
		e.NextAt = s.NextAt
	}
	if r, err := c.store.Run(ctx, change.RunID); err == nil {
		e.Run = &r
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for ch := range c.watchers {
		select {
		case ch <- e:
		default:
		}
	}
}
