package app

import (
	"context"
	"time"

	"reins/internal/app/config"
	"reins/internal/core/run"
	"reins/internal/guard/address"
	"reins/internal/runtime/remote"
	"reins/internal/runtime/webhook"
)

// newRemoteRuntimes makes the runtimes whose agents are on other machines. Only a gateway has them.
func (g *Gateway) newRemoteRuntimes() error {
	c := g.opts.Config
	roots, _, err := config.RootsWith(c.Webhooks.CAFile)
	if err != nil {
		return c.AddLocation("webhooks", run.BadField("ca_file", "%v", err))
	}
	g.webhooks = webhook.New(webhook.Options{
		Addresses:   address.Guard{AllowPrivate: c.Webhooks.AllowPrivate, ConfigKey: "webhooks.allow_private", RootCAs: roots},
		IdleTimeout: time.Duration(c.Webhooks.IdleTimeout), MaxRun: time.Duration(c.Webhooks.MaxRun),
		SecretKey: c.SecretKey, Scanner: g.guard.Scanner, UserAgent: userAgent(g.opts.Version), Log: g.Log,
		RetryDelays: c.Webhooks.RetryDelays,
	})

	g.fleet = remote.New(remote.Options{
		SecretKey: c.SecretKey, Heartbeat: time.Duration(c.Runners.Heartbeat), LostAfter: time.Duration(c.Runners.LostAfter),
		KeyLifetime: time.Duration(c.Runners.KeyLifetime), WithholdKeys: c.Runners.SendKeys != nil && !*c.Runners.SendKeys,
		Catalog: g.models, Log: g.Log,
	})
	return nil
}

// startRemoteRuntimes gives those runtimes the store and the engine, once both are open.
func (g *Gateway) startRemoteRuntimes(ctx context.Context) error {
	g.webhooks.Start(webhook.Deps{
		Store: g.store, BaseURL: g.baseURL(), Wait: g.engine.Wait, NodeProxy: g.node.ProxyToRunOwner,
		Agent: func(ctx context.Context, id string) (run.Agent, error) {
			e, err := g.agents.Find(ctx, id)
			return e.Agent.Agent, err
		},
	})
	g.fleet.Deps = remote.Deps{Store: g.store, Tenant: g.Tenant, Agents: g.agents.OnRunners, Changed: g.agents.Changed, Wake: g.engine.Wake}
	return g.enableWebhooks(ctx, g.opts.Config)
}

// enableWebhooks re-enables the config's webhooks that a 410 disabled. The API cannot do so,
// because it cannot edit those agents.
func (g *Gateway) enableWebhooks(ctx context.Context, c *config.Config) error {
	for id, a := range c.Agents {
		if a.Runtime != runtimeWebhook {
			continue
		}
		if err := g.store.DisableWebhook(ctx, id, false); err != nil {
			return err
		}
	}
	return nil
}
