package webhook

import (
	"context"
	"maps"
	"slices"
	"time"

	"reins/internal/base/wake"
	"reins/internal/core/run"
)

// drowse is how long a delivered task stays awake for a quick callback.
const drowse = 100 * time.Millisecond

// sleeper is all that is kept of a task that has nothing to do.
type sleeper struct {
	rouse   context.CancelFunc
	heardAt time.Time
}

// wait returns nil when there is a callback, and a run.Sleep if none comes soon.
// dispatched is nil unless the task is being sent. The idle clock starts at delivery.
func (t *task) wait(dispatched <-chan error) error {
	opts := t.service.opts
	for awake := drowse; ; {
		if t.heardAt.IsZero() && t.current().Delivered {
			t.heardAt = time.Now()
		}
		deadline := t.Run.StartedAt.Add(opts.MaxRun)
		why, limit := "did not call back within %s (webhooks.max_run)", opts.MaxRun
		if silence := t.heardAt.Add(opts.IdleTimeout); !t.heardAt.IsZero() && silence.Before(deadline) {
			deadline, why, limit = silence, "sent neither progress nor a callback for %s (webhooks.idle_timeout)", opts.IdleTimeout
		}
		var drowsy <-chan time.Time
		if dispatched == nil {
			drowsy = time.After(awake)
		}
		select {
		case <-t.ctx.Done():
			return context.Cause(t.ctx)
		case <-t.answered:
			return nil
		case <-t.progressed:
			t.heardAt, awake = time.Time{}, time.Second // for which its rate is counted
		case err := <-dispatched:
			dispatched = nil
			if err != nil && !t.current().Delivered {
				return err
			}
		case <-time.After(time.Until(deadline)):
			return run.Errorf(run.CodeTimeout, "the agent "+why, run.Duration(limit))
		case <-drowsy:
			if sleep := t.sleep(deadline); sleep != nil {
				return sleep
			}
		}
	}
}

// sleep leaves a sleeper in the task's place, unless news has just come.
func (t *task) sleep(deadline time.Time) error {
	r := t.service
	t.mu.Lock()
	defer t.mu.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(t.answered)+len(t.progressed) > 0 {
		return nil
	}
	until, rouse := context.WithDeadline(t.ctx, deadline)
	t.slept, r.asleep[t.Run.ID] = true, sleeper{rouse, t.heardAt}
	delete(r.open, t.Run.ID)
	return run.Sleep{Until: until}
}

// task returns a run's task, or else wakes the run if it is asleep. The caller holds r.mu.
func (r *Service) task(id string) *task {
	if s, ok := r.asleep[id]; ok {
		s.rouse()
	}
	return r.open[id]
}

func (r *Service) has(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.open[id] != nil || r.asleep[id].rouse != nil
}

// lockTask returns a run's task, awake and locked, or nil if it does not turn up soon.
func (r *Service) lockTask(ctx context.Context, id string) (t *task) {
	for {
		r.await(ctx, settling, func() bool {
			t = r.task(id)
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

// answer tells a run that its callback has come, or with no id, each run whose has.
func (r *Service) answer(ctx context.Context, id string) error {
	r.mu.Lock()
	if id != "" {
		defer r.mu.Unlock()
		if t := r.task(id); t != nil {
			wake.Up(t.answered)
		}
		return nil
	}
	ids := slices.AppendSeq(slices.Collect(maps.Keys(r.open)), maps.Keys(r.asleep))
	r.mu.Unlock()
	for _, id := range ids {
		if c, err := r.Store.Callback(ctx, id); err != nil {
			return err
		} else if c != nil {
			_ = r.answer(ctx, id)
		}
	}
	return nil
}
