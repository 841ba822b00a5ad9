package app

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"reins/internal/core/session"
	"reins/internal/ingress/channel/hub"
)

// gauges adds the gateway's current state to one scrape. The channel metrics need the
// database, so they are left out while the database fails.
func (g *Gateway) gauges(ctx context.Context, scrape promauto.Factory) {
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return scrape.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
	}
	load := g.engine.Load()
	open := gauge("reins_runs_open", "Runs that have not ended.", "status")
	open.WithLabelValues("queued").Set(float64(load.Queued))
	open.WithLabelValues("working").Set(float64(load.Working))
	open.WithLabelValues("waiting").Set(float64(load.Waiting))

	failures := scrape.NewCounter(prometheus.CounterOpts{Name: "reins_storage_failures_total", Help: "Database transactions that failed."})
	failures.Add(float64(g.store.Failures()))
	gauge("reins_nodes", "Nodes that share the database.").WithLabelValues().Set(float64(len(g.node.Members())))
	gauge("reins_node_leads", "1 on the leader.").WithLabelValues().Set(boolToFloat(g.node.Leads()))

	connected := gauge("reins_channel_connected", "1 while a channel is connected.", "channel")
	unsent := gauge("reins_deliveries_unsent", "Messages in the outbox.", "channel", "state")
	statuses, _ := g.channels.Statuses(ctx)
	for _, s := range statuses {
		if s.State == hub.Off {
			continue
		}
		name := string(s.Name)
		connected.WithLabelValues(name).Set(boolToFloat(s.State == hub.Connected))
		unsent.WithLabelValues(name, string(session.DeliveryPending)).Set(float64(s.Pending))
		unsent.WithLabelValues(name, string(session.DeliveryFailed)).Set(float64(s.Failed))
		unsent.WithLabelValues(name, string(session.DeliveryUnknown)).Set(float64(s.Unknown))
	}
}

func boolToFloat(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
