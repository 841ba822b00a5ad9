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
	// glance bounds a sleep, since a timer knows nothing of a clock that is set or suspended.
	glance = time.Minute
	// retryAfter is the wait when the ledger fails or is full.
	retryAfter = 5 * time.Second
	// wrongBy is how far ahead a past firing must lie for the clock to have been wrong then.
	wrongBy = 24 * time.Hour
)

func (c *Scheduler) wake() {
	wake.Up(c.wakeUp)
}

// Run fires schedules until ctx ends. One node at a time should run it, and more do no harm.
func (c *Scheduler) Run(ctx context.Context) {
	var followers sync.WaitGroup
	defer followers.Wait()
	var followed sync.Map // run ids
	follow := func(a store.Alarm) {
		if _, already := followed.LoadOrStore(a.Open, true); already {
			return
		}
		followers.Go(func() {
			defer followed.Delete(a.Open)
			for c.troubled(ctx, c.follow(ctx, a.ID, a.Open)) {
				select {
				case <-ctx.Done():
				case <-time.After(retryAfter):
				}
			}
		})
	}
	var applied <-chan struct{} // stands for the agents' settings that the heartbeats follow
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

// troubled logs an error that is worth another try.
func (c *Scheduler) troubled(ctx context.Context, err error) bool {
	if err == nil || ctx.Err() != nil {
		return false
	}
	c.opts.Log.Warn("schedules are held up, and will be tried again", "err", err)
	return true
}

// tick fires what is due, hands over the firings whose end is to be seen, and returns
// when the next is due. What it changes wakes the clock again.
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
				s.FiredAt = (time.Time{})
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

// sleep returns when there is news, when until has come if it is set, or when the clock has gone back.
func (c *Scheduler) sleep(ctx context.Context, until time.Time, settings <-chan struct{}) {
	for last := c.now(); ; {
		var alarm <-chan time.Time
		if now := c.now(); !until.IsZero() {
			if !now.Before(until) || now.Before(last) {
				return
			}
			last, alarm = now, time.After(min(until.Sub(now), glance))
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
