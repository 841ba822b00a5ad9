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
	active    map[string]*task        // by run id
	asleep    map[string]sleepingTask // by run id
	offered   map[string][]*task      // by agent, the tasks that wait for a poll
	lastPoll  map[string]time.Time    // by agent
	rotations int                     // counts the changes to any secret
	changed   chan struct{}           // closed, and replaced, when a task opens or is offered, or a secret is rotated
}

// New makes a Runtime. It can check agents at once, and run them once it is started.
func New(opts Options) *Service {
	if opts.RetryDelays == nil {
		const second = run.Duration(time.Second)
		opts.RetryDelays = []run.Duration{1 * second, 5 * second, 15 * second, 60 * second}
	}
	opts.IdleTimeout, opts.MaxRun = cmp.Or(opts.IdleTimeout, 30*time.Minute), cmp.Or(opts.MaxRun, 24*time.Hour)
	return &Service{
		opts: opts, active: map[string]*task{}, asleep: map[string]sleepingTask{}, offered: map[string][]*task{},
		lastPoll: map[string]time.Time{}, changed: make(chan struct{}),
		transport: opts.Addresses.Transport(),
	}
}

// Start gives the runtime its Links.
func (s *Service) Start(links Links) {
	s.Links = links
	s.Store.Watch(store.ChangedCallback, s.notifyCallback)
	s.Store.Watch(store.ChangedSecrets, func(context.Context, string) error {
		s.update(func() { s.rotations++ })
		return nil
	})
}

// Close drops idle connections.
func (s *Service) Close() { s.transport.CloseIdleConnections() }

// Endpoint says how things stand with an agent.
func (s *Service) Endpoint(ctx context.Context, agent string) (run.Endpoint, error) {
	stored, err := s.secret(ctx, agent)
	s.mu.Lock()
	defer s.mu.Unlock()
	return run.Endpoint{HasSecret: stored.text != "", Disabled: stored.disabled, PolledAt: slices.MaxFunc([]time.Time{s.lastPoll[agent], stored.polledAt}, time.Time.Compare)}, err
}

// Ready refuses an agent that could not be given a task now.
func (s *Service) Ready(ctx context.Context, a run.Agent) error {
	stored, err := s.secret(ctx, a.ID)
	return cmp.Or(err, stored.check(a))
}

// RefusedSince reports whether a callback has had the wrong secret since a time.
func (s *Service) RefusedSince(t time.Time) bool { return s.refusedAt.Load() >= t.UnixMilli() }

// update changes the runtime's tables, and wakes whoever waits for them.
func (s *Service) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	close(s.changed)
	s.changed = make(chan struct{})
}

// waitUntil calls look, with the tables locked, until it is content or time is up.
func (s *Service) waitUntil(ctx context.Context, limit time.Duration, condition func() bool) {
	for timeout := time.After(limit); ; {
		s.mu.Lock()
		satisfied, changed := condition(), s.changed
		s.mu.Unlock()
		if satisfied {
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
