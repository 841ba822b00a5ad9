package app

import (
	"context"

	"reins/internal/app/metrics"
	"reins/internal/core/session"
	"reins/internal/ingress/channel/hub"
)

// gauges reads how the parts stand. Those that need the database are left out while it fails.
func (g *Gateway) gauges(ctx context.Context) []metrics.Family {
	load, connected, unsent := g.engine.Load(), map[string]float64{}, map[string]float64{}
	statuses, _ := g.channels.Statuses(ctx)
	for _, s := range statuses {
		if s.State == hub.Off {
			continue
		}
		connected[metrics.Labels("channel", string(s.Name))] = bit(s.State == hub.Connected)
		for state, n := range map[session.DeliveryState]int{session.DeliveryPending: s.Pending, session.DeliveryFailed: s.Failed, session.DeliveryUnknown: s.Unknown} {
			unsent[metrics.Labels("channel", string(s.Name), "state", string(state))] = float64(n)
		}
	}
	return []metrics.Family{
		{Name: "reins_runs_open", Kind: metrics.Gauge, Help: "Runs that have not ended.", Values: map[string]float64{
			metrics.Labels("status", "queued"):  float64(load.Queued),
			metrics.Labels("status", "working"): float64(load.Working),
			metrics.Labels("status", "waiting"): float64(load.Waiting),
		}},
		{Name: "reins_storage_failures_total", Kind: metrics.Counter, Help: "Transactions that the database failed.", Values: metrics.One(g.store.Failures())},
		{Name: "reins_channel_connected", Kind: metrics.Gauge, Help: "1 while a channel is connected.", Values: connected},
		{Name: "reins_deliveries_unsent", Kind: metrics.Gauge, Help: "Messages in the outbox.", Values: unsent},
		{Name: "reins_nodes", Kind: metrics.Gauge, Help: "Nodes that share the database.", Values: metrics.One(len(g.node.Members()))},
		{Name: "reins_node_leads", Kind: metrics.Gauge, Help: "1 on the leader.", Values: metrics.One(bit(g.node.Leads()))},
	}
}

func bit(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
