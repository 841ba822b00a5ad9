package cron

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"reins/internal/base/wake"
	"reins/internal/core/run"
	"reins/internal/core/store"
)

const (
	// maxSleep bounds each timer, because a timer does not notice a change of the system clock or a
	// suspended machine.
	glance = time.Minute
	// retryAfter is the delay after the database fails or the run queue is full.
	retryAfter = 5 * time.Second
	// maxClockSkew is how far in the future a last firing may lie before the scheduler concludes
	// that the clock was wrong at the time, and recomputes the next firing.
	wrongBy = 24 * time.Hour
)

// Run fires schedules until ctx ends. One node at a time should call it, but concurrent calls are
// safe.
func (c *Scheduler) Run(ctx context.Context) {
	var followers sync.WaitGroup
	defer followers.Wait()
	var followed sync.Map // ids of the runs that a goroutine is waiting for
	follow := func(a store.Alarm) {
		if _, already := followed.LoadOrStore(a.Open, true); already {
			return
		}
		followers.Go(func() {
			defer followed.Delete(a.Open)
			for c.troubled(ctx, c.follow(ctx, a.ID, a.Open)) {
				_ = wake.After(ctx, retryAfter, nil) // the loop's condition checks ctx
			}
		})
	}
	var applied <-chan struct{} // identifies the version of the agents' settings that the heartbeats match
	for ctx.Err() == nil {
		var beatErr error
		settings := c.opts.Agents.Changed()
		if settings != applied {
			beatErr = c.applyHeartbeats(ctx)
			if beatErr == nil {
				applied = settings
			}
		}
		until, err := c.tick(ctx, follow)
		if c.troubled(ctx, errors.Join(beatErr, err)) {
			until = c.now().Add(retryAfter)
		}
		c.sleep(ctx, until, settings)
	}
}

// shouldRetry logs err and returns true, unless err is nil or ctx has ended.
func (c *Scheduler) troubled(ctx context.Context, err error) bool {
	if err == nil || ctx.Err() != nil {
		return false
	}
	c.opts.Log.Warn("schedules are held up, and will be tried again", "err", err)
	return true
}

// tick fires the schedules that are due, calls follow for each schedule with an open run, and
// returns when the next schedule is due. Any change that it stores wakes the loop for another tick.
func (c *Scheduler) tick(ctx context.Context, follow func(store.Alarm)) (until time.Time, failure error) {
	alarms, err := c.store.Alarms(ctx)
	for _, a := range alarms {
		var err error
		switch now := c.now(); {
		case a.Open != "":
			follow(a)
		case !a.NextAt.After(now):
			err = c.fire(ctx, a.ID)
		case a.FiredAt.Sub(now) > wrongBy:
			_, err = c.store.UpdateSchedule(ctx, a.ID, func(s *run.Schedule) error {
				s.FiredAt = time.Time{}
				if s.Repeats() {
					return wind(s, now)
				}
				return nil
			})
		default:
			until = cmp.Or(until, a.NextAt)
		}
		if !errors.Is(err, store.ErrNotFound) {
			failure = cmp.Or(failure, err)
		}
	}
	return until, cmp.Or(err, failure)
}

// sleep waits until a schedule or an agent changes, the time until arrives, or the system clock
// goes back. If until is zero, it waits only for a change.
func (c *Scheduler) sleep(ctx context.Context, until time.Time, settings <-chan struct{}) {
	for last := c.now(); ; {
		var alarm <-chan time.Time
		if !until.IsZero() {
			now := c.now()
			if !now.Before(until) || now.Before(last) {
				return
			}
			last = now
			alarm = time.After(min(until.Sub(now), glance))
		}
		select {
		case <-alarm:
			continue
		case <-c.wakeUp:
		case <-settings:
		case <-ctx.Done():
		}
		return
	}
}
