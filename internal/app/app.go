// Package app puts a gateway together from its parts, and starts and stops
// them in order. No other package knows them all.
package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"time"

	"reins/internal/api/rest"
	"reins/internal/api/rpc"
	"reins/internal/auth"
	"reins/internal/config"
	"reins/internal/datadir"
	"reins/internal/engine"
	"reins/internal/metrics"
	"reins/internal/model"
	"reins/internal/roster"
	"reins/internal/run"
	"reins/internal/runtime/builtin"
	"reins/internal/runtime/echo"
	"reins/internal/store"
	"reins/internal/workspace"
)

// Options configure a Gateway. The caller holds the data folder's lock.
type Options struct {
	Config  *config.Config
	Log     *slog.Logger
	Version string
	// OnDemand makes a gateway for one command: it listens on a free port, and
	// works only on the runs that somebody follows.
	OnDemand bool
}

// Gateway is a gateway that is ready to run.
type Gateway struct {
	// URL is where this machine reaches it.
	URL string

	store    *store.Store
	models   *model.Catalog
	engine   *engine.Engine
	rpc      *rpc.Server
	server   *http.Server
	listener net.Listener
}

// OpenStore opens the configured database.
func OpenStore(ctx context.Context, c *config.Config) (*store.Store, error) {
	return store.Open(ctx, store.Options{URL: c.Database, File: c.DataDir.Path(datadir.Database)})
}

// Models makes the configured models.
func Models(c *config.Config, version string) *model.Catalog {
	return model.NewCatalog(model.Options{Providers: c.Providers, Models: c.Models, UserAgent: "Reins/" + version})
}

// Open makes a gateway. It is listening, but answers only while Run runs.
func Open(ctx context.Context, opts Options) (_ *Gateway, err error) {
	c := opts.Config
	g := &Gateway{models: Models(c, opts.Version)}
	defer func() {
		if err != nil {
			err = errors.Join(err, g.close())
		}
	}()
	places := workspace.Places{Default: c.DataDir.Workspaces(), Hidden: []string{string(c.DataDir)}}
	if c.File != "" {
		places.Hidden = append(places.Hidden, c.File)
	}
	runtimes := map[run.RuntimeName]run.Runtime{
		run.RuntimeEcho:    echo.Runtime{},
		run.RuntimeBuiltin: builtin.Runtime{Models: g.models, Places: places},
	}
	var declared []run.Agent
	for _, id := range slices.Sorted(maps.Keys(c.Agents)) {
		if err := roster.Check(c.Agents[id], runtimes); err != nil {
			return nil, c.Blame("agents."+id, err)
		}
		declared = append(declared, c.Agents[id])
	}

	token := c.Auth.Token
	if token == "" {
		if token, err = c.DataDir.Keep(datadir.Token, auth.NewToken); err != nil {
			return nil, fmt.Errorf("keep the token: %w", err)
		}
	}
	if err := g.listen(opts); err != nil {
		return nil, err
	}
	if g.store, err = OpenStore(ctx, c); err != nil {
		return nil, err
	}
	agents, err := roster.Load(ctx, roster.Options{Store: g.store, Runtimes: runtimes, Declared: declared, File: c.File})
	if err != nil {
		return nil, err
	}
	counts := metrics.New()
	g.engine, err = engine.New(ctx, engine.Options{
		Store: g.store, Agents: agents, Log: opts.Log, OnDemand: opts.OnDemand, OnEnd: counts.RunEnded,
		ConcurrentRuns: c.Limits.ConcurrentRuns, QueuedRuns: c.Limits.QueuedRuns, Drain: time.Duration(c.Limits.Drain),
		Retention: time.Duration(c.Retention.Runs), WhatsAppAllowFrom: c.Channels.WhatsApp.AllowFrom,
	})
	if err != nil {
		return nil, err
	}

	authority := auth.New(g.store, token)
	g.rpc = &rpc.Server{
		Engine: g.engine, Agents: agents, Models: g.models, Auth: authority, Log: opts.Log,
		PublicURL: c.PublicURL, Version: opts.Version, Started: time.Now(),
	}
	api := (&rest.API{
		Engine: g.engine, Agents: agents, Models: g.models, Auth: authority, Log: opts.Log,
		Metrics: counts.Handler(g.engine), Version: opts.Version,
	}).Handler()
	g.server = &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if rpc.IsUpgrade(r) {
				g.rpc.ServeHTTP(w, r)
			} else {
				api.ServeHTTP(w, r)
			}
		}),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(opts.Log.Handler(), slog.LevelWarn),
	}
	return g, c.DataDir.Advertise(g.URL)
}

func (g *Gateway) listen(opts Options) (err error) {
	address := opts.Config.Listen
	if opts.OnDemand {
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
	return nil
}

// Run serves until ctx ends. It then drains the engine, still answering
// meanwhile, says goodbye to clients, and closes the database.
func (g *Gateway) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	served := make(chan error, 1)
	go func() {
		served <- g.server.Serve(g.listener)
		stop()
	}()
	g.engine.Run(ctx)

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
	g.models.Close()
	if g.listener != nil {
		_ = g.listener.Close() // the server may have done so
	}
	if g.store == nil {
		return nil
	}
	return g.store.Close()
}
