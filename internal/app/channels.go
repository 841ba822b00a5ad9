package app

import (
	"net/http"

	"reins/internal/channel/hub"
)

func (g *Gateway) openChannels() (err error) {
	c := g.opts.Config
	g.channels, err = hub.New(hub.Options{
		Configs: c.Channels.Enabled(), Engine: g.engine, Store: g.store, Agents: g.agents, Models: g.models,
		Approvals: g.guard.Approvals, Scanner: g.guard.Scanner, Fetch: &http.Client{Transport: fetchable(c).Transport()},
		Dir: c.DataDir.Channels(), UserAgent: userAgent(g.opts.Version), Log: g.Log, Offline: g.opts.OnDemand,
	})
	return c.Blame("channels", err)
}
