package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"reins/internal/agent/tool"
	"reins/internal/api/rpc"
	"reins/internal/auth"
	"reins/internal/channel/hub"
	"reins/internal/cron"
	"reins/internal/datadir"
	"reins/internal/engine"
	"reins/internal/metrics"
	"reins/internal/run"
	"reins/internal/runtime/remote"
	"reins/internal/runtime/webhook"
)

// Gateway is a gateway that is ready to run.
type Gateway struct {
	*core
	// URL is where this machine reaches it.
	URL string

	webhooks *webhook.Runtime
	fleet    *remote.Fleet
	auth     *auth.Authority
	channels *hub.Hub
	cron     *cron.Clock
	rpc      *rpc.Server
	server   *http.Server
	listener net.Listener
}

// Open makes a gateway. It is listening, but answers only while Run runs.
func Open(ctx context.Context, opts Options) (_ *Gateway, err error) {
	opts.Config = new(*opts.Config)
	c, g := opts.Config, &Gateway{}
	if c.DataDir.Has(datadir.RunnerKey) {
		return nil, fmt.Errorf("%s is a runner's data folder: give the gateway another with --data-dir, or use `reins runners` here", c.DataDir)
	}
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
	if g.core, err = newCore(opts); err != nil {
		return nil, err
	}
	if err := g.addDistantRuntimes(); err != nil {
		return nil, err
	}
	g.gatewayKits = []tool.Source{g.cronKit, g.errandKit}
	declared, err := declare(c, g.runtimes(c))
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
	counts := metrics.New()
	err = g.open(ctx, declared, engine.Options{WhatsAppAllowFrom: c.Channels.WhatsAppRecipients(), Away: g.fleet.Away, OnEnd: func(r run.Run) {
		counts.RunEnded(r)
		g.channels.RunEnded(r)
	}})
	if err != nil {
		return nil, err
	}
	if err := g.linkDistantRuntimes(ctx); err != nil {
		return nil, err
	}
	if err := g.openChannels(); err != nil {
		return nil, err
	}
	if err := g.openCron(ctx); err != nil {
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
	return nil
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
	var duties sync.WaitGroup
	if !g.opts.OnDemand {
		duties.Go(func() { g.cron.Run(ctx) })
	}
	g.engine.Run(ctx)
	duties.Wait()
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
	g.fleet.Close()
	g.webhooks.Close()
	if g.listener != nil {
		_ = g.listener.Close() // the server may have done so
	}
	return g.core.close()
}
