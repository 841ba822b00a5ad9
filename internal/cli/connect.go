package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"reins/client"
	"reins/internal/app"
	"reins/internal/config"
	"reins/internal/datadir"
)

const (
	// patience outlasts a gateway's drain and restart.
	patience = 30 * time.Second
	// takeOverAfter leaves a gateway that went away the time to come back,
	// before a command takes its data folder.
	takeOverAfter = 3 * time.Second
)

// connect returns a client of the gateway at --url, or else of the one on the
// data folder. Where that has none, it starts one for this command.
func (e *env) connect() (*client.Client, error) {
	token, _ := e.source.Env("REINS_TOKEN")
	if e.url != "" {
		u, err := url.Parse(e.url)
		if err != nil || u.Host == "" {
			return nil, usagef("%q is not a gateway's URL: write one like http://127.0.0.1:18789", e.url)
		}
		u.Scheme = strings.Replace(u.Scheme, "ws", "http", 1)
		// This machine's token is for this machine's gateway.
		if token == "" && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()) {
			if c, err := config.Locate(e.source); err == nil {
				token = tokenOf(c)
			}
		}
		if token == "" {
			return nil, usagef("set REINS_TOKEN to a token of the gateway at %s", u.Host)
		}
		return client.New(u.String(), strings.TrimSpace(token)), nil
	}

	c, err := config.Locate(e.source)
	if err != nil {
		return nil, err
	}
	e.local = &localGateway{env: e, dir: c.DataDir}
	address, err := e.local.find()
	for deadline := time.Now().Add(10 * time.Second); errors.Is(err, datadir.ErrBusy) && time.Now().Before(deadline) && e.ctx.Err() == nil; {
		time.Sleep(20 * time.Millisecond) // a gateway is starting or stopping
		address, err = e.local.find()
	}
	return &client.Client{URL: address, Token: tokenOf(c), HTTP: &http.Client{Transport: e.local}, Patience: patience}, err
}

func tokenOf(c *config.Config) string {
	kept, _ := c.DataDir.Read(datadir.Token)
	return cmp.Or(c.Auth.Token, kept)
}

// localGateway carries requests to whichever process has the data folder, which
// can change while a command runs, and may be this one.
type localGateway struct {
	env *env
	dir datadir.Dir

	mu      sync.Mutex
	address string // "" when it must be looked for
	lostAt  time.Time
	stopOwn func() error // set while this process is the gateway
}

func (l *localGateway) RoundTrip(r *http.Request) (*http.Response, error) {
	address, err := l.find()
	if err != nil {
		return nil, err
	}
	r = r.Clone(r.Context())
	r.URL.Host = strings.TrimPrefix(address, "http://")
	r.Host = r.URL.Host
	resp, err := http.DefaultTransport.RoundTrip(r)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		l.lostAt = time.Time{}
	} else if l.stopOwn == nil {
		l.address, l.lostAt = "", cmp.Or(l.lostAt, time.Now())
	}
	return resp, err
}

func (l *localGateway) find() (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.address != "" {
		return l.address, nil
	}
	release, err := l.dir.Lock()
	switch {
	case errors.Is(err, datadir.ErrBusy) && l.dir.Address() != "":
		l.address, err = l.dir.Address(), nil
	case err != nil:
	case time.Since(l.lostAt) < takeOverAfter:
		release()
		err = errors.New("it has stopped")
	default:
		if err = l.start(release); err != nil {
			release()
		}
	}
	return l.address, err
}

func (l *localGateway) start(release func()) error {
	c, err := config.Load(l.env.source)
	if err != nil {
		return err
	}
	// It outlives an interrupt, so that the command can cancel its run.
	ctx, stop := context.WithCancel(context.WithoutCancel(l.env.ctx))
	gateway, err := app.Open(ctx, app.Options{Config: c, LogTo: l.env.stderr, LogLevel: slog.LevelError, Version: version(), OnDemand: true})
	if err != nil {
		stop()
		return fmt.Errorf("no gateway is running, and one could not be started: %w", err)
	}
	stopped := make(chan error, 1)
	go func() { stopped <- gateway.Run(ctx) }()
	l.address, l.stopOwn = gateway.URL, func() error {
		defer release()
		http.DefaultClient.CloseIdleConnections()
		stop()
		return <-stopped
	}
	return nil
}

// isOwn reports whether the gateway lives only as long as this command.
func (l *localGateway) isOwn() bool { return l != nil && l.stopOwn != nil }

func (l *localGateway) stop() error {
	if !l.isOwn() {
		return nil
	}
	return l.stopOwn()
}
