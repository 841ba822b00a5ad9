package app

import (
	"net/http"

	"reins/internal/channel/hub"
	"reins/internal/guard/address"
)

// fetchable says where a URL that an agent or a caller names may lead.
func (g *Gateway) fetchable() address.Guard {
	return address.Guard{AllowPrivate: g.opts.Config.Fetch.AllowPrivate, Switch: "fetch.allow_private"}
}

func (g *Gateway) openChannels() (err error) {
	c := g.opts.Config
	g.channels, err = hub.New(hub.Options{
		Configs: c.Channels.Enabled(), Engine: g.engine, Store: g.store, Agents: g.agents, Models: g.models,
		Approvals: g.guard.Approvals, Scanner: g.guard.Scanner, Fetch: &http.Client{Transport: g.fetchable().Transport()},
		Dir: c.DataDir.Channels(), UserAgent: userAgent(g.opts.Version), Log: g.Log, Offline: g.opts.OnDemand,
	})
	return c.Blame("channels", err)
}
