// Package remote is the runtime of agents that are on a runner, and the gateway's
// end of the link to each.
//
// The two halves meet only in the store. A connection (conn.go) checks each report,
// commits it and acknowledges it. A run's worker (run.go) reads that run's reports
// and applies each once, together with its place among them. Either can therefore
// be cut off at any point.
package remote

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"log/slog"
	"sync"
	"time"

	"reins/internal/base/wake"
	"reins/internal/core/run"
	"reins/internal/core/session"
	"reins/internal/core/store"
	"reins/internal/model"
	"reins/internal/wire/link"
)

const maxRunners = 1000

// Options configure a Fleet. Zero durations take their defaults.
type Options struct {
	// SecretKey is what the gateway's signing key is made from.
	SecretKey string
	Heartbeat time.Duration // 15 s
	// LostAfter is how long a runner may be away before its runs fail: an hour.
	LostAfter time.Duration
	// KeyLife is how long a model key that was sent stays good: an hour. With
	// KeepKeys, none is sent.
	KeyLife  time.Duration
	KeepKeys bool
	Catalog  *model.Catalog
	Log      *slog.Logger
}

// Links are the parts of the gateway that are opened after the runtimes.
type Links struct {
	Store  *store.Store
	Tenant string
	// Agents returns the agents that have a runner, and Changed a channel that is
	// closed when they change.
	Agents  func() []run.Agent
	Changed func() <-chan struct{}
	// Wake has the engine look again at what Away says.
	Wake func()
}

// Fleet is the runners. It implements run.Runtime, and serves link.Path.
type Fleet struct {
	Links
	opts Options
	key  ed25519.PrivateKey

	ctx     context.Context
	cancel  context.CancelFunc
	serving sync.WaitGroup
	// registryMu is held while a runner is added or removed, in the store and here.
	registryMu sync.Mutex

	mu      sync.Mutex
	runners map[string]*runner
	workers map[string]chan struct{} // by run id; told of any news
}

// runner is how one stands. Its fields are guarded by Fleet.mu.
type runner struct {
	conn *conn // nil while it is away
	// since is when it connected, or went away, or else when this gateway came to know it.
	since     time.Time
	lostTimer *time.Timer // rings when it is lost
}

// New makes a Fleet, which is of use once it has been started.
func New(opts Options) *Fleet {
	opts.Heartbeat, opts.LostAfter, opts.KeyLife = cmp.Or(opts.Heartbeat, 15*time.Second), cmp.Or(opts.LostAfter, time.Hour), cmp.Or(opts.KeyLife, time.Hour)
	f := &Fleet{opts: opts, runners: map[string]*runner{}, workers: map[string]chan struct{}{}}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	return f
}

// Start reads the runners, once the Fleet has its Links and this node leads.
func (f *Fleet) Start(ctx context.Context) error {
	known, err := f.Store.Runners(ctx)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, r := range known {
		f.runners[r.Name] = &runner{}
		f.setConn(r.Name, nil)
	}
	return err
}

// Close drops every connection.
func (f *Fleet) Close() {
	f.mu.Lock()
	f.cancel()
	f.mu.Unlock()
	f.serving.Wait()
}

// signingKey is made on first use, which most gateways never come to.
func (f *Fleet) signingKey() ed25519.PrivateKey {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.key == nil {
		seed, _ := hkdf.Key(sha256.New, []byte(f.opts.SecretKey), nil, "reins runner link", ed25519.SeedSize) // fails only for a far longer one
		f.key = ed25519.NewKeyFromSeed(seed)
	}
	return f.key
}

func (f *Fleet) publicKey() ed25519.PublicKey { return f.signingKey().Public().(ed25519.PublicKey) }

// setConn sets a runner's connection, or its absence. The caller holds f.mu.
func (f *Fleet) setConn(name string, c *conn) {
	r := f.runners[name]
	r.conn = c
	r.since = time.Now()
	if r.lostTimer != nil {
		r.lostTimer.Stop()
	}
	if c == nil {
		r.lostTimer = time.AfterFunc(f.opts.LostAfter, f.notifyAll)
	}
}

// notifyAll tells the engine and every worker that a runner has come or gone.
func (f *Fleet) notifyAll() {
	f.mu.Lock()
	for id := range f.workers {
		f.notifyWorker(id)
	}
	f.mu.Unlock()
	f.Wake()
}

// notifyWorker tells one worker of news. The caller holds f.mu.
func (f *Fleet) notifyWorker(runID string) {
	wake.Up(f.workers[runID])
}

// find returns a runner's connection. With none, it fails if there is no use in waiting for one.
func (f *Fleet) find(name string) (*conn, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch r := f.runners[name]; {
	case r == nil:
		return nil, run.Errorf(run.CodeRunnerLost, "there is no runner %q, or it has been removed: add it with `reins runners add %[1]s`", name)
	case r.conn == nil && time.Since(r.since) >= f.opts.LostAfter:
		return nil, run.Errorf(run.CodeRunnerLost, "runner %s has been away for over %s (runners.lost_after): start `reins runners connect` there, then submit the run again", name, run.Duration(f.opts.LostAfter))
	default:
		return r.conn, nil
	}
}

// Away reports whether the runs of a runner's agents should stay queued.
func (f *Fleet) Away(name string) bool {
	c, err := f.find(name)
	return c == nil && err == nil
}

// Add makes a runner, and returns the token with which it joins.
func (f *Fleet) Add(ctx context.Context, name string) (token string, err error) {
	if session.CheckAgentID(name) != nil {
		return "", run.Errorf(run.CodeInvalid, "%.80q is not a runner's name: use up to 64 of a-z, 0-9, _ and -", name)
	}
	f.registryMu.Lock()
	defer f.registryMu.Unlock()
	if len(f.runners) >= maxRunners {
		return "", run.Errorf(run.CodeConflict, "there are %d runners, which is the limit: remove one", maxRunners)
	}
	token = link.NewToken(f.publicKey())
	if err := f.Store.AddRunner(ctx, name, link.Digest(token)); err != nil {
		return "", err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.runners[name] = cmp.Or(f.runners[name], &runner{})
	f.setConn(name, nil)
	return token, nil
}

// Connected reports whether a runner is.
func (f *Fleet) Connected(name string) bool {
	c, _ := f.find(name)
	return c != nil
}

// Remove cuts a runner off, and fails its runs.
func (f *Fleet) Remove(ctx context.Context, name string) error {
	f.registryMu.Lock()
	defer f.registryMu.Unlock()
	r := f.runners[name]
	if r == nil {
		return run.Errorf(run.CodeNotFound, "there is no runner %.80q", name)
	}
	if err := f.Store.DeleteRunner(ctx, name); err != nil {
		return err
	}
	f.mu.Lock()
	delete(f.runners, name)
	if r.conn != nil {
		r.conn.disconnect(errRemoved)
	}
	f.mu.Unlock()
	f.notifyAll()
	return nil
}
