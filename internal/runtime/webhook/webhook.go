// Package webhook is the runtime of agents that users host themselves. A run is
// posted to the agent's URL, or handed to its worker when that polls; the agent
// reports back with a callback.
//
// A callback is stored by the request that brings it, and only then is the run
// told. So it is safe once it has been answered, even while the run is between
// one start of the gateway and the next. All else about a run in flight is in
// its checkpoint.
package webhook

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"reins/internal/core/run"
	"reins/internal/core/store"
	"reins/internal/guard/address"
	"reins/internal/guard/leak"
)

// Options configure a Runtime. Zero durations take their defaults.
type Options struct {
	Addresses   address.Guard
	RetryDelays []run.Duration // 1, 5, 15 and 60 seconds
	IdleTimeout time.Duration  // 30 minutes
	MaxRun      time.Duration  // 24 hours
	SecretKey   string
	Scanner     *leak.Scanner
	UserAgent   string
	Log         *slog.Logger
}

// Links are the parts of a gateway that exist only once it has started.
type Links struct {
	Store *store.Store
	// BaseURL is where agents reach the gateway.
	BaseURL string
	Agent   func(ctx context.Context, id string) (run.Agent, error)
	// Holder returns the way to the node that works on a run, if that is another.
	Holder func(ctx context.Context, runID string) http.Handler
	// Wait returns a run once it has ended.
	Wait func(ctx context.Context, id string) (run.Run, error)
}

// Service holds the state that the Push and Pull runtimes share, and serves the routes that agents
// call.
type Service struct {
	Links
	opts Options
	// transport is used without a client, so that a redirect is a reply like any other.
	transport *http.Transport
	// refusedAt is when a callback last had the wrong secret, in Unix milliseconds.
	refusedAt atomic.Int64

	mu        sync.Mutex
	open      map[string]*task     // by run id
	asleep    map[string]sleeper   // by run id
	offered   map[string][]*task   // by agent, the tasks that wait for a poll
	polled    map[string]time.Time // by agent
	rotations int                  // counts the changes to any secret
	changed   chan struct{}        // closed, and replaced, when a task opens or is offered, or a secret is rotated
}

// New makes a Runtime. It can check agents at once, and run them once it is started.
func New(opts Options) *Service {
	if opts.RetryDelays == nil {
		const second = run.Duration(time.Second)
		opts.RetryDelays = []run.Duration{1 * second, 5 * second, 15 * second, 60 * second}
	}
	opts.IdleTimeout, opts.MaxRun = cmp.Or(opts.IdleTimeout, 30*time.Minute), cmp.Or(opts.MaxRun, 24*time.Hour)
	return &Service{
		opts: opts, open: map[string]*task{}, asleep: map[string]sleeper{}, offered: map[string][]*task{},
		polled: map[string]time.Time{}, changed: make(chan struct{}),
		transport: opts.Addresses.Transport(),
	}
}

// Start gives the runtime its Links.
func (r *Service) Start(links Links) {
	r.Links = links
	r.Store.Watch(store.ChangedCallback, r.answer)
	r.Store.Watch(store.ChangedSecrets, func(context.Context, string) error {
		r.update(func() { r.rotations++ })
		return nil
	})
}

// Close drops idle connections.
func (r *Service) Close() { r.transport.CloseIdleConnections() }

// Endpoint says how things stand with an agent.
func (r *Service) Endpoint(ctx context.Context, agent string) (run.Endpoint, error) {
	s, err := r.secret(ctx, agent)
	r.mu.Lock()
	defer r.mu.Unlock()
	return run.Endpoint{HasSecret: s.text != "", Disabled: s.disabled, PolledAt: slices.MaxFunc([]time.Time{r.polled[agent], s.polledAt}, time.Time.Compare)}, err
}

// Ready refuses an agent that could not be given a task now.
func (r *Service) Ready(ctx context.Context, a run.Agent) error {
	s, err := r.secret(ctx, a.ID)
	return cmp.Or(err, s.refusal(a))
}

// RefusedSince reports whether a callback has had the wrong secret since a time.
func (r *Service) RefusedSince(t time.Time) bool { return r.refusedAt.Load() >= t.UnixMilli() }

// update changes the runtime's tables, and wakes whoever waits for them.
func (r *Service) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	close(r.changed)
	r.changed = make(chan struct{})
}

// await calls look, with the tables locked, until it is content or time is up.
func (r *Service) await(ctx context.Context, patience time.Duration, look func() bool) {
	for timeout := time.After(patience); ; {
		r.mu.Lock()
		content, changed := look(), r.changed
		r.mu.Unlock()
		if content {
			return
		}
		select {
		case <-changed:
		case <-timeout:
			return
		case <-ctx.Done():
			return
		}
	}
}
