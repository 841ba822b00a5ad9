// Package app puts a gateway together from its parts, and starts and stops
// them in order. No other package knows them all.
package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"
	"time"

	"reins/internal/api/rpc"
	"reins/internal/auth"
	"reins/internal/channel/hub"
	"reins/internal/config"
	"reins/internal/datadir"
	"reins/internal/engine"
	"reins/internal/guard"
	"reins/internal/guard/bridge"
	"reins/internal/guard/leak"
	"reins/internal/metrics"
	"reins/internal/model"
	"reins/internal/roster"
	"reins/internal/run"
	"reins/internal/runtime/webhook"
	"reins/internal/store"
	"reins/internal/supervisor"
)

// restAfter is how long after the last run's end the memory of a busy spell is
// given back. An idle program collects no garbage, so Go would take minutes.
const restAfter = 5 * time.Second

// Options configure a Gateway. The caller holds the data folder's lock.
type Options struct {
	Config   *config.Config
	LogTo    io.Writer
	LogLevel slog.Level
	Version  string
	// OnDemand makes a gateway for one command: it listens on a free port, and
	// works only on the runs that somebody follows.
	OnDemand bool
}

// Gateway is a gateway that is ready to run.
type Gateway struct {
	// URL is where this machine reaches it.
	URL string
	// Tenant is the id by which job agents know it.
	Tenant string
	// Log takes credentials out of what it is given.
	Log *slog.Logger

	opts       Options
	store      *store.Store
	models     *model.Catalog
	guard      *guard.Guard
	bridge     *bridge.Bridge
	supervisor *supervisor.Supervisor
	webhooks   *webhook.Runtime
	auth       *auth.Authority
	agents     *roster.Roster
	engine     *engine.Engine
	channels   *hub.Hub
	rpc        *rpc.Server
	server     *http.Server
	listener   net.Listener
	rest       *time.Timer
}

// OpenStore opens the configured database.
func OpenStore(ctx context.Context, c *config.Config) (*store.Store, error) {
	return store.Open(ctx, store.Options{URL: c.Database, File: c.DataDir.Path(datadir.Database)})
}

// Models makes the configured models.
func Models(c *config.Config, version string) *model.Catalog {
	return model.NewCatalog(model.Options{Providers: c.Providers, Models: c.Models, UserAgent: userAgent(version)})
}

func userAgent(version string) string { return "Reins/" + version }

// Open makes a gateway. It is listening, but answers only while Run runs.
func Open(ctx context.Context, opts Options) (_ *Gateway, err error) {
	opts.Config = new(*opts.Config)
	c := opts.Config
	if c.Auth.Token == "" {
		if c.Auth.Token, err = c.DataDir.Keep(datadir.Token, auth.NewToken); err != nil {
			return nil, fmt.Errorf("keep the token: %w", err)
		}
	}
	if c.SecretKey == "" {
		if c.SecretKey, err = c.DataDir.Keep(datadir.SecretKey, auth.NewToken); err != nil {
			return nil, fmt.Errorf("keep the secret key: %w", err)
		}
	}
	scanner := leak.New(c.Secrets()...)
	g := &Gateway{opts: opts, models: Models(c, opts.Version)}
	g.Log = slog.New(slog.NewTextHandler(scanner.Writer(opts.LogTo), &slog.HandlerOptions{Level: opts.LogLevel}))
	agents, err := g.runtimes(scanner)
	if err != nil {
		return nil, err
	}

	// The config is sound. From here on there is something to close.
	defer func() {
		if err != nil {
			err = errors.Join(err, g.close())
		}
	}()
	if err := g.listen(); err != nil {
		return nil, err
	}
	if g.store, err = OpenStore(ctx, c); err != nil {
		return nil, err
	}
	agents.Store = g.store
	if g.agents, err = roster.Load(ctx, agents); err != nil {
		return nil, err
	}
	counts := metrics.New()
	g.rest = time.AfterFunc(restAfter, debug.FreeOSMemory)
	g.rest.Stop()
	g.engine, err = engine.New(ctx, engine.Options{
		Store: g.store, Agents: g.agents, Log: g.Log, OnDemand: opts.OnDemand, OnEnd: func(r run.Run) {
			counts.RunEnded(r)
			g.channels.RunEnded(r)
			g.rest.Reset(restAfter)
		},

		ConcurrentRuns: c.Limits.ConcurrentRuns, QueuedRuns: c.Limits.QueuedRuns, Drain: time.Duration(c.Limits.Drain),
		Retention: time.Duration(c.Retention.Runs), WhatsAppAllowFrom: c.Channels.WhatsAppRecipients(),
	})
	if err != nil {
		return nil, err
	}
	if err := g.link(ctx); err != nil {
		return nil, err
	}
	if err := g.openChannels(); err != nil {
		return nil, err
	}
	g.auth = auth.New(g.store, c.Auth.Token)
	g.server = &http.Server{
		Handler:           g.doors(counts),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(g.Log.Handler(), slog.LevelWarn),
	}
	return g, c.DataDir.Advertise(g.URL)
}

func (g *Gateway) listen() (err error) {
	address := g.opts.Config.Listen
	if g.opts.OnDemand {
		address = "127.0.0.1:0"
	}
	if g.listener, err = net.Listen("tcp", address); err != nil {
		return fmt.Errorf("%w: if Clawdbot, OpenClaw or another Reins has that port, stop it, or choose another with --listen", err)
	}
	local := *g.listener.Addr().(*net.TCPAddr)
	if local.IP.IsUnspecified() {
		local.IP = net.IPv4(127, 0, 0, 1)
	}
	g.URL = "http://" + local.String()
	if g.bridge.Listen != "" { // a port that is taken should stop the start, not the first job
		_, err = g.bridge.Addr()
	}
	return err
}

// Run serves until ctx ends. It then drains the engine, still answering
// meanwhile, sends the last replies, says goodbye to clients, and closes the database.
func (g *Gateway) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	served := make(chan error, 1)
	go func() {
		served <- g.server.Serve(g.listener)
		stop()
	}()
	stopChannels := g.channels.Start()
	g.engine.Run(ctx)
	stopChannels()

	goodbye, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if g.server.Shutdown(goodbye) != nil {
		_ = g.server.Close()
	}
	g.rpc.Wait(goodbye)
	err := <-served
	if errors.Is(err, http.ErrServerClosed) {
		err = nil
	}
	return cmp.Or(err, g.close())
}

func (g *Gateway) close() error {
	g.supervisor.Close()
	g.bridge.Close()
	g.webhooks.Close()
	g.models.Close()
	if g.listener != nil {
		_ = g.listener.Close() // the server may have done so
	}
	if g.store == nil {
		return nil
	}
	return g.store.Close()
}
