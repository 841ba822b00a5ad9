// Package runner hosts agents for a gateway elsewhere.
//
// A runner has a ledger, an engine, a guard and runtimes of its own, the same as a
// gateway's. This package is its only door. It submits the runs that the gateway
// assigns (orders.go), under the gateway's terms (terms.go), and turns their stored
// events into reports (report.go), which wait in an outbox until the gateway has
// them (session.go). Work therefore goes on while the link is down.
package runner

import (
	"context"
	"crypto/ed25519"
	"errors"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"sync"
	"time"

	"reins/internal/base/retry"
	"reins/internal/base/wake"
	"reins/internal/core/engine"
	"reins/internal/core/run"
	"reins/internal/core/store"
	"reins/internal/guard/approval"
	"reins/internal/model"
	"reins/internal/wire/link"
)

// dialBackoff paces the attempts to reach the gateway.
var dialBackoff = retry.Backoff{Min: 50 * time.Millisecond, Max: 4 * time.Second}

// Options configure a Runner.
type Options struct {
	// URL is from GatewayURL.
	URL string
	// Token is needed until the runner has joined.
	Token string
	Key   ed25519.PrivateKey
	// Gateway is the key that the gateway must have. Joined is called when that has first let the runner in.
	Gateway ed25519.PublicKey
	Joined  func() error
	// Info's Agents are the only ones that the gateway can use.
	Info run.RunnerInfo
	// Checks are the names of the runner's check commands.
	Checks []string
	// Borrower, if set, is given the models whose keys the gateway sends.
	Borrower *model.Catalog
	// Learn tells the leak check of such a key.
	Learn func(secrets ...string)
	// Patience is how long a question for the gateway waits before it counts as refused.
	Patience time.Duration
	Log      *slog.Logger
}

// Links are the parts that are opened after the runtimes.
type Links struct {
	Engine    *engine.Engine
	Store     *store.Store
	Approvals *approval.Service
}

// Runner is the runner's end of the link.
type Runner struct {
	Links
	opts Options
	keys keyring

	ctx           context.Context
	reporting     sync.WaitGroup
	outboxChanged chan struct{} // the outbox has more

	mu       sync.Mutex
	followed map[string]bool         // the runs that are being reported
	checks   map[string]*policyCheck // by the id of their frame
	conn     *conn                   // nil while the link is down
}

// New makes a Runner, which is given its Links before it runs.
func New(opts Options) *Runner {
	synced := make(chan struct{})
	return &Runner{
		opts: opts, keys: keyring{catalog: opts.Borrower, learn: opts.Learn, synced: synced, markSynced: sync.OnceFunc(func() { close(synced) })},
		outboxChanged: make(chan struct{}, 1), followed: map[string]bool{}, checks: map[string]*policyCheck{},
	}
}

// GatewayURL returns where the link of a gateway with some address is.
func GatewayURL(address string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Host == "" || u.User != nil {
		return "", errors.New("--url must be the gateway's address, such as https://agents.example.com")
	}
	switch local := u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback(); {
	case u.Scheme == "https" || u.Scheme == "wss":
		u.Scheme = "wss"
	case (u.Scheme == "http" || u.Scheme == "ws") && local:
		u.Scheme = "ws"
	default:
		return "", errors.New("--url must start with https:// or wss://, unless the gateway is on this machine: the link carries requests and keys")
	}
	u.Path = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), link.Path) + link.Path
	return u.String(), nil
}

// Run stays connected until ctx ends, or the gateway refuses the runner for good.
// It then has cancelled the runner's runs, and that is the error.
func (r *Runner) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer r.reporting.Wait()
	defer stop()
	r.ctx = ctx
	unreported, err := r.Store.Unreported(ctx)
	if err != nil {
		return err
	}
	for _, cursor := range unreported {
		r.follow(cursor)
	}
	var delay time.Duration
	var lastError string
	for failures := 0; ; failures++ {
		if wake.After(ctx, delay, nil) != nil {
			return nil
		}
		began := time.Now()
		c, err := r.connect(ctx)
		wasUp := c != nil
		if refused, ok := errors.AsType[refusedError](err); ok {
			return r.giveUp(ctx, refused)
		}
		if ctx.Err() == nil && (wasUp || err.Error() != lastError) {
			r.opts.Log.Warn("the link is down; work goes on, and the runner keeps trying", "err", err)
		}
		// A poor link that carries something is not made poorer by waiting.
		lastError = err.Error()
		if wasUp && (time.Since(began) > delay || c.acked.Load() > c.PeerLastSeq) {
			failures = 0
		}
		delay = dialBackoff.Delay(failures)
	}
}

// refusedError is a failure that dialling again will not mend.
type refusedError struct{ error }

func (r *Runner) giveUp(ctx context.Context, reason refusedError) error {
	r.keys.clear()
	unreported, _ := r.Store.Unreported(ctx)
	for _, cursor := range unreported {
		_, _ = r.Engine.Cancel(ctx, cursor.RunID) // or it ends with the process
	}
	return reason.error
}

// Flush waits a while, if the link is up, for the gateway to have every report.
// The engine has stopped.
func (r *Runner) Flush(timeout time.Duration) {
	for end := time.Now().Add(timeout); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		r.mu.Lock()
		c, following := r.conn, len(r.followed)
		r.mu.Unlock()
		if c == nil {
			return
		}
		if unsent, err := r.Store.ReportsAfter(context.Background(), c.acked.Load(), 1); err != nil || len(unsent)+following == 0 {
			return
		}
	}
}

func (r *Runner) wake() {
	wake.Up(r.outboxChanged)
}
