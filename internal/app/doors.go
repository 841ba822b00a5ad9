package app

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"reins/client"
	"reins/internal/api/rest"
	"reins/internal/api/rpc"
	"reins/internal/auth"
	"reins/internal/console"
	"reins/internal/link"
	"reins/internal/metrics"
)

// doors makes every door, on one handler.
func (g *Gateway) doors(counts *metrics.Metrics) http.Handler {
	c := g.opts.Config
	g.rpc = &rpc.Server{
		Engine: g.engine, Agents: g.agents, Models: g.models, Approvals: g.guard.Approvals, Channels: g.channels, Cron: g.cron, Auth: g.auth, Log: g.Log,
		PublicURL: c.PublicURL, Version: g.opts.Version, Started: time.Now(),
	}
	api := &rest.API{
		Engine: g.engine, Agents: g.agents, Models: g.models, Approvals: g.guard.Approvals, Store: g.store, Webhooks: g.webhooks,
		Channels: g.channels, Cron: g.cron, Runners: g.fleet, Auth: g.auth, Log: g.Log, Metrics: counts.Handler(g.engine),
		Info: client.Info{Version: g.opts.Version, BaseURL: g.baseURL(), WebhooksAllowPrivate: c.Webhooks.AllowPrivate, Checks: slices.Sorted(maps.Keys(c.Checks))},
	}
	web := (&console.Console{Auth: g.auth, Log: g.Log}).Around(api.Handler())
	openAI := g.openAIDoor()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if rpc.IsUpgrade(r) {
			g.rpc.ServeHTTP(w, r)
		} else if r.URL.Path == link.Path {
			g.fleet.ServeHTTP(w, r)
		} else if name, ok := strings.CutPrefix(r.URL.Path, "/channels/"); ok {
			g.channels.Serve(name, w, r)
		} else if strings.HasPrefix(r.URL.Path, "/v1/") {
			openAI.ServeHTTP(w, r)
		} else {
			web.ServeHTTP(w, r)
		}
	})
}

// baseURL is where others reach the gateway. A request's Host never decides it.
func (g *Gateway) baseURL() string {
	if g.opts.OnDemand { // public_url leads to a gateway that is not running
		return g.URL
	}
	return strings.TrimRight(cmp.Or(g.opts.Config.PublicURL, g.URL), "/")
}

// SignInLink returns a link that opens the console once, with every scope.
func (g *Gateway) SignInLink(ctx context.Context) (string, error) {
	code, err := g.auth.Link(ctx, g.auth.Root())
	return auth.LinkURL(g.baseURL(), code), err
}
