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
	handed  chan []byte
	listed  bool // it is, or has been, on offer; guarded by Runtime.mu
	// heardAt is when the idle clock started, and zero until delivery.
	heardAt time.Time

	mu     sync.Mutex // held across a step, which keeps checkpoints in order
	at     checkpoint
	closed bool
	slept  bool        // the run goes on, as another task
	recent []time.Time // of the last second's progress posts
}

// run carries out a run. deliver gets the task to the agent, and returns nil once there is a callback.
func (r *Service) run(ctx context.Context, rt run.Task, deliver func(*task) error) (run.Result, error) {
	if rt.Run.Options.Compact != nil {
		return run.Result{}, nil
	}
	t := &task{Task: rt, service: r, ctx: ctx, answered: make(chan struct{}, 1), progressed: make(chan struct{}, 1)}
	t.claimed, t.handed = make(chan struct{}, 1), make(chan []byte, 1)
	if err := t.begin(); err != nil {
		return run.Result{}, err
	}
	r.update(func() {
		r.open[rt.Run.ID], t.heardAt = t, r.asleep[rt.Run.ID].heardAt
		delete(r.asleep, rt.Run.ID)
	})
	defer r.update(func() { delete(r.open, rt.Run.ID) })

	// Before a restart, or while it slept, it may have been answered or given up.
	var next store.Receipt
	failure := rt.Persist(ctx, func() (err error) {
		next, err = r.Store.Receipt(ctx, rt.Run)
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
	var answer *run.Callback
	err := rt.Persist(ctx, func() (err error) {
		answer, err = r.Store.CloseCallback(ctx, rt.Run.ID)
		return err
	})
	switch {
	case err != nil:
		return run.Result{}, err
	case answer != nil:
		return t.conclude(*answer)
	}
	// An agent cannot answer with a secret that was changed under it, or cannot be read.
	now, err := r.secret(ctx, rt.Agent.ID)
	return run.Result{Blameless: !t.at.Delivered || err != nil || now.text == "" || now.digest != t.at.Secret},
		cmp.Or(failure, error(run.Errorf(run.CodeTimeout, "the agent did not call back in time")))
}

func (t *task) begin() error {
	// A checkpoint with no id is that of the runtime which the agent had before.
	if json.Unmarshal(t.Checkpoint, &t.at) == nil && t.at.ID != "" {
		return nil
	}
	s, err := t.secret()
	err = cmp.Or(err, run.CheckTaskImages(t.Run.Attachments))
	if err != nil {
		return err
	}
	t.at = checkpoint{
		ID: "msg_" + alphanumerics(22), BaseURL: t.service.BaseURL, Secret: s.digest,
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
	if refusal := s.refusal(t.Agent); err == nil && refusal != nil {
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
	next := t.at
	next.Reports = maps.Clone(next.Reports)
	events := change(&next)
	err := t.Record(t.ctx, run.Step{Events: events, Checkpoint: run.JSON(next)})
	if err == nil {
		t.at = next
	}
	return err
}

func (t *task) current() checkpoint {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.at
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
		defer time.AfterFunc(lingering, cancel).Stop()
		sending.Wait()
		cancel()
		return err
	})
}

// lingering is how long a run that is over waits for its last attempt's reply.
const lingering = 100 * time.Millisecond

// offer waits for the agent's worker to poll, and then for its callback.
func (t *task) offer() error {
	r, agent := t.service, t.Agent.ID
	// Runs that start together, as all do after a restart, go on offer oldest first.
	var ahead string
	err := t.Persist(t.ctx, func() (err error) {
		ahead, err = r.Store.UndispatchedBefore(t.ctx, t.Run)
		return err
	})
	if err != nil {
		return err
	}
	r.await(t.ctx, settling, func() bool { return ahead == "" || r.open[ahead] != nil && r.open[ahead].listed })
	r.update(func() {
		i, _ := slices.BinarySearchFunc(r.offered[agent], t, func(a, b *task) int {
			return cmp.Or(a.Run.CreatedAt.Compare(b.Run.CreatedAt), strings.Compare(a.Run.ID, b.Run.ID))
		})
		r.offered[agent], t.listed = slices.Insert(r.offered[agent], i, t), true
	})
	defer close(t.handed)
	defer r.update(func() {
		r.offered[agent] = slices.DeleteFunc(r.offered[agent], func(other *task) bool { return other == t })
	})
	select {
	case <-t.claimed:
	case <-t.answered:
		return nil
	case <-t.ctx.Done():
		return context.Cause(t.ctx)
	case <-time.After(time.Until(t.Run.StartedAt.Add(r.opts.IdleTimeout))):
		return run.Errorf(run.CodeUndelivered, "no worker asked for the task within %s: start the agent's worker", run.Duration(r.opts.IdleTimeout))
	}
	return t.Idle(t.ctx, run.Running, func() error {
		body, err := t.body()
		if err != nil {
			return err
		}
		if err := t.step((*checkpoint).deliver); err != nil {
			return err
		}
		t.handed <- body
		return t.wait(nil)
	})
}

// deliver notes that the agent has the task, and returns the event, if that is news.
func (at *checkpoint) deliver() []run.Event {
	if at.Delivered {
		return nil
	}
	at.Delivered = true
	return []run.Event{run.NewEvent(run.StreamDispatch, run.Dispatch{Delivered: true})}
}

func (at *checkpoint) reported() (n int) {
	for _, count := range at.Reports {
		n += count
	}
	return n
}

// report counts an agent's event, and returns it unless the run has had its fill.
func (at *checkpoint) report(r run.Report) []run.Event {
	if at.reported() == maxReports {
		return nil
	}
	if at.Reports == nil {
		at.Reports = map[string]int{}
	}
	at.Reports[r.Type]++
	return []run.Event{run.NewEvent(run.StreamReport, r)}
}

// conclude adds a callback's events to the log, and makes the run's result of it.
func (t *task) conclude(c run.Callback) (run.Result, error) {
	result := run.Result{Output: c.Output, Data: run.JSON(c.Claim), Files: c.Artifacts}
	if c.Quality != nil {
		result.Quality = new(int(math.Round(*c.Quality * 1000)))
	}
	if !t.at.Answered {
		err := t.step(func(at *checkpoint) []run.Event {
			events, told := at.deliver(), maps.Clone(at.Reports)
			// The k-th of a type is one that progress has told, if that told k of them.
			for _, r := range c.Reports {
				if told[r.Type] > 0 {
					told[r.Type]--
				} else {
					events = append(events, at.report(r)...)
				}
			}
			at.Answered = true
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
