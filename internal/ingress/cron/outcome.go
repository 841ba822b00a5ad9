package cron

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"reins/internal/core/run"
	"reins/internal/core/store"
	"reins/internal/ingress/channel/markup"
)

const (
	// maxFailures in a row pause a schedule.
	maxFailures = 3
	// rest, times the square of the failures so far, is left after each, so
	// that a short outage does not pause a schedule that fires often.
	rest = 5 * time.Minute
)

// follow waits for a firing to end, and notes how it did.
func (c *Scheduler) follow(ctx context.Context, id, runID string) error {
	r, err := c.store.Run(ctx, runID)
	if err == nil && !r.State.Ended() {
		r, err = c.opts.Engine.Wait(ctx, runID)
	}
	if err != nil && !errors.Is(err, store.ErrNotFound) { // retention may have been first
		return err
	}
	s, err := c.store.Schedule(ctx, id)
	if err == nil && s.Open == runID && r.State == run.Failed {
		err = c.report(ctx, s, runID, r.Error)
	}
	if err == nil {
		_, err = c.store.UpdateSchedule(ctx, id, func(s *run.Schedule) error {
			if s.Open == runID {
				settle(s, r, c.now())
			}
			return nil
		})
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

func settle(s *run.Schedule, r run.Run, now time.Time) {
	s.Open = ""
	s.Ended = r.State
	switch r.State {
	case run.Failed:
		countFailure(s, r.Error, now)
	case run.Succeeded:
		s.Failures, s.Trouble = 0, ""
		if reply, _ := r.Reply(); s.Heartbeat && reply.Text != "" {
			s.Said = run.Clip(fmt.Sprintf("(%s) %s", s.Local(now), reply.Text), 1000)
		}
	}
}

func countFailure(s *run.Schedule, cause *run.Error, now time.Time) {
	pause := atLastChance(*s)
	s.Failures, s.Ended, s.Trouble = s.Failures+1, run.Failed, run.OneLine(cause.Message, 500)
	switch rested := now.Add(rest * time.Duration(s.Failures*s.Failures)); {
	case pause:
		s.Paused, s.NextAt = true, time.Time{}
	case s.Repeats() && !s.Paused && s.NextAt.Before(rested):
		s.NextAt, _ = next(s.Timing, rested)
	}
}

func atLastChance(s run.Schedule) bool {
	return s.Repeats() && !s.Paused && s.Failures+1 >= maxFailures
}

// report tells of a failure that is yet to be counted, if it ends its schedule: the
// owner of a pause, and whoever waits for a one-off. The key makes it once.
func (c *Scheduler) report(ctx context.Context, s run.Schedule, key string, cause *run.Error) error {
	name, why := markup.Literal(s.Name), markup.Literal(run.Clip(cause.Message, 500))
	reader, text := run.Schedule{Agent: s.Agent, Deliver: true}, fmt.Sprintf("The schedule “%s” failed: %s", name, why)
	switch {
	case atLastChance(s):
		c.opts.Log.Warn("a schedule is paused after failing", "schedule", s.ID, "code", cause.Code)
		text = fmt.Sprintf("The schedule “%s” failed %d times in a row, and is paused: %s\n\n`reins cron resume %s` starts it again.", name, s.Failures+1, why, s.ID)
	case s.Repeats():
		return nil
	case s.Creator.ID != "" && (!s.Creator.Owner || s.Creator.InGroup): // the cause is for the owner's eyes
		reader, text = s, fmt.Sprintf("Sorry, the schedule “%s” failed (%s).", name, strings.ReplaceAll(string(cause.Code), "_", " "))
	}
	chat, err := c.chatOf(ctx, reader)
	if err == nil && chat.To != "" {
		_, err = c.opts.Post.Tell(ctx, "schedule/"+key, chat, text)
	}
	if err != nil && ctx.Err() == nil && run.CodeOf(err) != run.CodeStorage {
		c.opts.Log.Warn("nobody could be told that a schedule failed", "schedule", s.ID, "err", err)
		return nil
	}
	return err
}
