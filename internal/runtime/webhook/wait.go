package webhook

import (
	"context"
	"maps"
	"slices"
	"time"

	"reins/internal/base/wake"
	"reins/internal/core/run"
)

// sleepAfter is how long a delivered task stays awake for a quick callback.
const sleepAfter = 100 * time.Millisecond

// sleepingTask is all that is kept of a task that has nothing to do.
type sleepingTask struct {
	wake         context.CancelFunc
	lastActivity time.Time
}

// wait returns nil when there is a callback, and a run.Sleep if none comes soon.
// dispatched is nil unless the task is being sent. The idle clock starts at delivery.
func (t *task) wait(dispatched <-chan error) error {
	opts := t.service.opts
	for awake := sleepAfter; ; {
		if t.lastActivity.IsZero() && t.current().Delivered {
			t.lastActivity = time.Now()
		}
		deadline := t.Run.StartedAt.Add(opts.MaxRun)
		message, limit := "did not call back within %s (webhooks.max_run)", opts.MaxRun
		if idleDeadline := t.lastActivity.Add(opts.IdleTimeout); !t.lastActivity.IsZero() && idleDeadline.Before(deadline) {
			deadline, message, limit = idleDeadline, "sent neither progress nor a callback for %s (webhooks.idle_timeout)", opts.IdleTimeout
		}
		var sleepTimer <-chan time.Time
		if dispatched == nil {
			sleepTimer = time.After(awake)
		}
		select {
		case <-t.ctx.Done():
			return context.Cause(t.ctx)
		case <-t.answered:
			return nil
		case <-t.progressed:
			t.lastActivity, awake = time.Time{}, time.Second // for which its rate is counted
		case err := <-dispatched:
			dispatched = nil
			if err != nil && !t.current().Delivered {
				return err
			}
		case <-time.After(time.Until(deadline)):
			return run.Errorf(run.CodeTimeout, "the agent "+message, run.Duration(limit))
		case <-sleepTimer:
			if sleep := t.sleep(deadline); sleep != nil {
				return sleep
			}
		}
	}
}

// sleep leaves a sleeper in the task's place, unless news has just come.
func (t *task) sleep(deadline time.Time) error {
	s := t.service
	t.mu.Lock()
	defer t.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(t.answered)+len(t.progressed) > 0 {
		return nil
	}
	until, cancel := context.WithDeadline(t.ctx, deadline)
	t.slept, s.asleep[t.Run.ID] = true, sleepingTask{cancel, t.lastActivity}
	delete(s.active, t.Run.ID)
	return run.Sleep{Until: until}
}

// wakeTask returns a run's task, or else wakes the run if it is asleep. The caller holds r.mu.
func (s *Service) wakeTask(id string) *task {
	if sleeping, ok := s.asleep[id]; ok {
		sleeping.wake()
	}
	return s.active[id]
}

func (s *Service) has(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.active[id] != nil || s.asleep[id].wake != nil
}

// lockTask returns a run's task, awake and locked, or nil if it does not turn up soon.
func (s *Service) lockTask(ctx context.Context, id string) (t *task) {
	for {
		s.waitUntil(ctx, workerTimeout, func() bool {
			t = s.wakeTask(id)
			return t != nil
		})
		if t == nil {
			return nil
		}
		t.mu.Lock()
		if !t.slept {
			return t
		}
		t.mu.Unlock()
	}
}

// notifyCallback tells a run that its callback has come, or with no id, each run whose has.
func (s *Service) notifyCallback(ctx context.Context, id string) error {
	s.mu.Lock()
	if id != "" {
		defer s.mu.Unlock()
		if t := s.wakeTask(id); t != nil {
			wake.Up(t.answered)
		}
		return nil
	}
	ids := slices.AppendSeq(slices.Collect(maps.Keys(s.active)), maps.Keys(s.asleep))
	s.mu.Unlock()
	for _, id := range ids {
		if c, err := s.Store.Callback(ctx, id); err != nil {
			return err
		} else if c != nil {
			_ = s.notifyCallback(ctx, id)
		}
	}
	return nil
}
