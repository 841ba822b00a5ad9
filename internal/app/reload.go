package app

import (
	"context"

	"reins/internal/app/config"
)

// Reload puts a changed config to use: its agents, models, channels and checks, and what
// the built-in agent may fetch and search. Runs under way keep what they began with.
// If the config is bad, nothing changes. later names the keys that wait for the next start.
func (g *Gateway) Reload(ctx context.Context, c *config.Config) (later []string, err error) {
	was := g.opts.Config
	c, err = withSecrets(c, was.DataDir)
	if err != nil {
		return nil, err
	}
	g.guard.Scanner.Learn(c.Secrets()...) // first, since an error may quote one
	later, c = c.Unreloadable(was), c.Over(was)
	// A gateway that is never opened tries the agents against the new models.
	opts := g.opts
	opts.Config = c
	if _, _, err := assemble(opts); err != nil {
		return nil, err
	}
	applyChannels, err := g.prepareChannels(c)
	if err != nil {
		return nil, err
	}

	before := g.config.Load()
	g.models.Replace(c.Providers, c.Models)
	declared, err := declare(c, g.runtimes(c))
	if err == nil {
		err = g.agents.Declare(ctx, declared)
	}
	if err != nil {
		g.models.Replace(before.Providers, before.Models)
		return nil, err
	}
	g.config.Store(c)
	applyChannels()
	if err := g.enableWebhooks(ctx, c); err != nil {
		g.Log.Warn("disabled webhooks stay so", "err", err)
	}
	return later, nil
}
