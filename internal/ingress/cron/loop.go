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
	maxSleep = time.Minute
	// retryAfter is the delay after the database fails or the run queue is full.
	retryAfter = 5 * time.Second
	// maxClockSkew is how far in the future a last firing may lie before the scheduler concludes
	// that the clock was wrong at the time, and recomputes the next firing.
	maxClockSkew = 24 * time.Hour
)

// Run fires schedules until ctx ends. One node at a time should call it, but concurrent calls are
// safe.
func (sch *Scheduler) Run(ctx context.Context) {
	var followers sync.WaitGroup
	defer followers.Wait()
	var followed sync.Map // ids of the runs that a goroutine is waiting for
	follow := func(timer store.ScheduleTimer) {
		if _, already := followed.LoadOrStore(timer.OpenRun, true); already {
			return
		}
		followers.Go(func() {
			defer followed.Delete(timer.OpenRun)
			for sch.shouldRetry(ctx, sch.awaitOutcome(ctx, timer.ID, timer.OpenRun)) {
				_ = wake.Sleep(ctx, retryAfter, nil) // the loop's condition checks ctx
			}
		})
	}
	var applied <-chan struct{} // identifies the version of the agents' settings that the heartbeats match
	for ctx.Err() == nil {
		var syncErr error
		settings := sch.opts.Agents.Changed()
		if settings != applied {
			syncErr = sch.syncHeartbeats(ctx)
			if syncErr == nil {
				applied = settings
			}
		}
		until, err := sch.tick(ctx, follow)
		if sch.shouldRetry(ctx, errors.Join(syncErr, err)) {
			// One schedule's failure must not delay the others.
			if retryAt := sch.now().Add(retryAfter); until.IsZero() || retryAt.Before(until) {
				until = retryAt
			}
		}
		sch.sleep(ctx, until, settings)
	}
}

// shouldRetry logs err and returns true, unless err is nil or ctx has ended.
func (sch *Scheduler) shouldRetry(ctx context.Context, err error) bool {
	if err == nil || ctx.Err() != nil {
		return false
	}
	sch.opts.Log.Warn("schedules are held up, and will be tried again", "err", err)
	return true
}

// tick fires the schedules that are due, calls follow for each schedule with an open run, and
// returns when the next schedule is due. Any change that it stores wakes the loop for another tick.
func (sch *Scheduler) tick(ctx context.Context, follow func(store.ScheduleTimer)) (until time.Time, firstErr error) {
	timers, err := sch.store.ScheduleTimers(ctx)
	for _, timer := range timers {
		var err error
		switch now := sch.now(); {
		case timer.OpenRun != "":
			follow(timer)
		case !timer.NextAt.After(now):
			err = sch.fireDue(ctx, timer.ID)
		case timer.FiredAt.Sub(now) > maxClockSkew:
			_, err = sch.store.UpdateSchedule(ctx, timer.ID, func(s *run.Schedule) error {
				s.FiredAt = time.Time{}
				if s.Repeats() {
					return reschedule(s, now)
				}
				return nil
			})
		default:
			until = cmp.Or(until, timer.NextAt)
		}
		if !errors.Is(err, store.ErrNotFound) {
			firstErr = cmp.Or(firstErr, err)
		}
	}
	return until, cmp.Or(err, firstErr)
}

// sleep waits until a schedule or an agent changes, the time until arrives, or the system clock
// goes back. If until is zero, it waits only for a change.
func (sch *Scheduler) sleep(ctx context.Context, until time.Time, settings <-chan struct{}) {
	for last := sch.now(); ; {
		var timer <-chan time.Time
		if !until.IsZero() {
			now := sch.now()
			if !now.Before(until) || now.Before(last) {
				return
			}
			last = now
			timer = time.After(min(until.Sub(now), maxSleep))
		}
		select {
		case <-timer:
			continue
		case <-sch.wakeUp:
		case <-settings:
		case <-ctx.Done():
		}
		return
	}
}
