package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"reins/internal/base/wake"
	"reins/internal/core/run"
	"reins/internal/core/store"
)

const maxReports = 500

// checkpoint is a run in flight. It is stored.
type checkpoint struct {
	// These keep every attempt's id and body the same.
	ID           string `json:"id"`
	BaseURL      string `json:"base_url"`
	Instructions string `json:"instructions,omitempty"`
	// Secret is the digest of the agent's when the run began.
	Secret string `json:"secret"`

	Attempts  int       `json:"attempts,omitempty"`
	RetryAt   time.Time `json:"retry_at,omitzero"`
	Delivered bool      `json:"delivered,omitempty"`
	// Reports counts the agent's events by type, and Answered is set once those
	// of its callback are among them.
	Reports  map[string]int `json:"reports,omitempty"`
	Answered bool           `json:"answered,omitempty"`
}

// task is one run, while this process has it.
type task struct {
	run.Task
	service *Service
	ctx     context.Context
	// answered and progressed are told of a callback and of a sign of life.
	answered, progressed chan struct{}
	// claimed is told that a poll has taken the task off offer, and handed then
	// gives that poll the task's body, or is closed if it cannot.
	claimed chan struct{}
	payload chan []byte
	offered bool // it is, or has been, on offer; guarded by Runtime.mu
	// lastActivity is when the idle clock started, and zero until delivery.
	lastActivity time.Time

	mu          sync.Mutex // held across a step, which keeps checkpoints in order
	state       checkpoint
	closed      bool
	slept       bool        // the run goes on, as another task
	recentPosts []time.Time // of the last second's progress posts
}

// run carries out a run. deliver gets the task to the agent, and returns nil once there is a callback.
func (s *Service) run(ctx context.Context, rt run.Task, deliver func(*task) error) (run.Result, error) {
	if rt.Run.Options.Compact != nil {
		return run.Result{}, nil
	}
	t := &task{Task: rt, service: s, ctx: ctx, answered: make(chan struct{}, 1), progressed: make(chan struct{}, 1)}
	t.claimed, t.payload = make(chan struct{}, 1), make(chan []byte, 1)
	if err := t.begin(); err != nil {
		return run.Result{}, err
	}
	s.update(func() {
		s.active[rt.Run.ID], t.lastActivity = t, s.asleep[rt.Run.ID].lastActivity
		delete(s.asleep, rt.Run.ID)
	})
	defer s.update(func() { delete(s.active, rt.Run.ID) })

	// Before a restart, or while it slept, it may have been answered or given up.
	var next store.Receipt
	failure := rt.Persist(ctx, func() (err error) {
		next, err = s.Store.Receipt(ctx, rt.Run)
		return err
	})
	if next != store.Accepted {
		wake.Up(t.answered)
	}
	switch {
	case failure != nil:
	case t.current().Delivered:
		failure = t.Idle(ctx, run.Running, func() error { return t.wait(nil) })
	case next == store.Accepted:
		failure = deliver(t)
	}
	if _, asleep := errors.AsType[run.Sleep](failure); asleep {
		return run.Result{}, failure
	}
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	if ctx.Err() != nil {
		return run.Result{}, context.Cause(ctx)
	}
	// A callback that has been accepted beats whatever else has happened.
	var callback *run.Callback
	err := rt.Persist(ctx, func() (err error) {
		callback, err = s.Store.CloseCallback(ctx, rt.Run.ID)
		return err
	})
	switch {
	case err != nil:
		return run.Result{}, err
	case callback != nil:
		return t.buildResult(*callback)
	}
	// An agent cannot answer with a secret that was changed under it, or cannot be read.
	now, err := s.secret(ctx, rt.Agent.ID)
	return run.Result{Blameless: !t.state.Delivered || err != nil || now.text == "" || now.digest != t.state.Secret},
		cmp.Or(failure, error(run.Errorf(run.CodeTimeout, "the agent did not call back in time")))
}

func (t *task) begin() error {
	// A checkpoint with no id is that of the runtime which the agent had before.
	if json.Unmarshal(t.Checkpoint, &t.state) == nil && t.state.ID != "" {
		return nil
	}
	s, err := t.secret()
	err = cmp.Or(err, run.CheckTaskImages(t.Run.Attachments))
	if err != nil {
		return err
	}
	t.state = checkpoint{
		ID: "msg_" + randomAlphanumerics(22), BaseURL: t.service.BaseURL, Secret: s.digest,
		Instructions: strings.TrimSpace(t.Agent.Instructions + "\n\n" + t.Run.Options.Instructions),
	}
	return t.step(func(*checkpoint) []run.Event { return nil })
}

// secret returns the agent's, or the reason that it cannot be given the task.
func (t *task) secret() (s secret, err error) {
	err = t.Persist(t.ctx, func() (err error) {
		s, err = t.service.secret(t.ctx, t.Agent.ID)
		return err
	})
	if refusal := s.check(t.Agent); err == nil && refusal != nil {
		err = run.Errorf(run.CodeAgentUnavailable, "%v", refusal)
	}
	return s, err
}

// step stores a change to the checkpoint, with its events.
func (t *task) step(change func(*checkpoint) []run.Event) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.stepLocked(change)
}

func (t *task) stepLocked(change func(*checkpoint) []run.Event) error {
	next := t.state
	next.Reports = maps.Clone(next.Reports)
	events := change(&next)
	err := t.Record(t.ctx, run.Step{Events: events, Checkpoint: run.JSON(next)})
	if err == nil {
		t.state = next
	}
	return err
}

func (t *task) current() checkpoint {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.state
}

// pull shows the run as queued until the agent's worker takes it.
func (t *task) pull() error { return t.Idle(t.ctx, run.Queued, t.offer) }

// push posts the task while it waits for the callback, which may come before the post is answered.
func (t *task) push() error {
	return t.Idle(t.ctx, run.Running, func() error {
		// An attempt under way is left to finish: the agent may be working inside it.
		stop, dispatched := make(chan struct{}), make(chan error, 1)
		ctx, cancel := context.WithCancel(t.ctx)
		var sending sync.WaitGroup
		sending.Go(func() { dispatched <- t.dispatch(ctx, stop) })
		err := t.wait(dispatched)
		close(stop)
		defer time.AfterFunc(lastAttemptGrace, cancel).Stop()
		sending.Wait()
		cancel()
		return err
	})
}

// lastAttemptGrace is how long a run that is over waits for its last attempt's reply.
const lastAttemptGrace = 100 * time.Millisecond

// offer waits for the agent's worker to poll, and then for its callback.
func (t *task) offer() error {
	s, agent := t.service, t.Agent.ID
	// Runs that start together, as all do after a restart, go on offer oldest first.
	var ahead string
	err := t.Persist(t.ctx, func() (err error) {
		ahead, err = s.Store.UndispatchedBefore(t.ctx, t.Run)
		return err
	})
	if err != nil {
		return err
	}
	s.waitUntil(t.ctx, workerTimeout, func() bool { return ahead == "" || s.active[ahead] != nil && s.active[ahead].offered })
	s.update(func() {
		i, _ := slices.BinarySearchFunc(s.offered[agent], t, func(a, b *task) int {
			return cmp.Or(a.Run.CreatedAt.Compare(b.Run.CreatedAt), strings.Compare(a.Run.ID, b.Run.ID))
		})
		s.offered[agent], t.offered = slices.Insert(s.offered[agent], i, t), true
	})
	defer close(t.payload)
	defer s.update(func() {
		s.offered[agent] = slices.DeleteFunc(s.offered[agent], func(other *task) bool { return other == t })
	})
	select {
	case <-t.claimed:
	case <-t.answered:
		return nil
	case <-t.ctx.Done():
		return context.Cause(t.ctx)
	case <-time.After(time.Until(t.Run.StartedAt.Add(s.opts.IdleTimeout))):
		return run.Errorf(run.CodeUndelivered, "no worker asked for the task within %s: start the agent's worker", run.Duration(s.opts.IdleTimeout))
	}
	return t.Idle(t.ctx, run.Running, func() error {
		body, err := t.body()
		if err != nil {
			return err
		}
		if err := t.step((*checkpoint).markDelivered); err != nil {
			return err
		}
		t.payload <- body
		return t.wait(nil)
	})
}

// markDelivered notes that the agent has the task, and returns the event, if that is news.
func (c *checkpoint) markDelivered() []run.Event {
	if c.Delivered {
		return nil
	}
	c.Delivered = true
	return []run.Event{run.NewEvent(run.StreamDispatch, run.Dispatch{Delivered: true})}
}

func (c *checkpoint) reportCount() (n int) {
	for _, count := range c.Reports {
		n += count
	}
	return n
}

// addReport counts an agent's event, and returns it unless the run has had its fill.
func (c *checkpoint) addReport(r run.Report) []run.Event {
	if c.reportCount() == maxReports {
		return nil
	}
	if c.Reports == nil {
		c.Reports = map[string]int{}
	}
	c.Reports[r.Type]++
	return []run.Event{run.NewEvent(run.StreamReport, r)}
}

// buildResult adds a callback's events to the log, and makes the run's result of it.
func (t *task) buildResult(c run.Callback) (run.Result, error) {
	result := run.Result{Output: c.Output, Data: run.JSON(c.Claim), Files: c.Artifacts}
	if c.Quality != nil {
		result.Quality = new(int(math.Round(*c.Quality * 1000)))
	}
	if !t.state.Answered {
		err := t.step(func(state *checkpoint) []run.Event {
			events, alreadyPosted := state.markDelivered(), maps.Clone(state.Reports)
			// The k-th of a type is one that progress has told, if that told k of them.
			for _, r := range c.Reports {
				if alreadyPosted[r.Type] > 0 {
					alreadyPosted[r.Type]--
				} else {
					events = append(events, state.addReport(r)...)
				}
			}
			state.Answered = true
			return events
		})
		if err != nil {
			return run.Result{}, err
		}
	}
	if !c.Success {
		return result, run.Errorf(run.CodeAgentFailed, "%s", cmp.Or(c.Error, "the agent reported that it failed"))
	}
	return result, nil
}
