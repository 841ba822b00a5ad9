// Package metrics counts what the gateway does and serves the counts to Prometheus.
// It starts no goroutine or timer: work happens only when a run ends or a scrape arrives.
package metrics

import (
	"context"
	"net/http"
	"regexp"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"reins/internal/core/run"
)

// Metrics counts the runs that have ended on this node since the process started.
type Metrics struct {
	registry           *prometheus.Registry
	runs, tokens, cost *prometheus.CounterVec
	queueTime, runTime prometheus.Histogram
}

// New returns metrics on a private registry, which also has the process and Go runtime collectors.
func New() *Metrics {
	registry := prometheus.NewRegistry()
	liveHeap := collectors.GoRuntimeMetricsRule{Matcher: regexp.MustCompile(`^/gc/heap/live:bytes$`)}
	registry.MustRegister(
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		collectors.NewGoCollector(collectors.WithGoCollectorRuntimeMetrics(liveHeap)),
	)
	factory := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string) prometheus.Histogram {
		buckets := prometheus.ExponentialBuckets(0.005, 4, 10) // from 5 ms to about 22 minutes
		return factory.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets})
	}
	return &Metrics{
		registry:  registry,
		runs:      counter("reins_runs_ended_total", "Runs that have ended.", "agent", "state"),
		tokens:    counter("reins_model_tokens_total", "Tokens used by runs that have ended.", "agent", "kind"),
		cost:      counter("reins_model_cost_usd_total", "Cost of runs that have ended.", "agent"),
		queueTime: histogram("reins_run_queue_seconds", "Time from a run's acceptance to its start."),
		runTime:   histogram("reins_run_duration_seconds", "Time from a run's start to its end."),
	}
}

// RunEnded counts a run that has ended. A subtask's usage is skipped, because its parent's usage includes it.
func (m *Metrics) RunEnded(r run.Run) {
	m.runs.WithLabelValues(r.Agent, string(r.State)).Inc()
	if u := r.Usage; u.Tokens() > 0 && r.Options.Parent == nil {
		// Usage can be reported by outside programs, and a counter panics on a negative amount.
		tokens := map[string]int64{"input": u.InputTokens, "output": u.OutputTokens, "cache_read": u.CacheReadTokens, "cache_write": u.CacheWriteTokens}
		for kind, n := range tokens {
			m.tokens.WithLabelValues(r.Agent, kind).Add(float64(max(n, 0)))
		}
		m.cost.WithLabelValues(r.Agent).Add(max(u.CostUSD, 0))
	}
	if !r.StartedAt.IsZero() {
		m.queueTime.Observe(r.StartedAt.Sub(r.CreatedAt).Seconds())
		m.runTime.Observe(r.EndedAt.Sub(r.StartedAt).Seconds())
	}
}

// Handler serves the metrics. For each request it calls collect, which adds the gateway's current
// state to a registry that lasts for that request, so a removed channel leaves no stale series.
func (m *Metrics) Handler(collect func(context.Context, promauto.Factory)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		current := prometheus.NewRegistry()
		collect(r.Context(), promauto.With(current))
		// A gzip writer would need far more memory than the few kilobytes that it compresses.
		opts := promhttp.HandlerOpts{DisableCompression: true}
		promhttp.HandlerFor(prometheus.Gatherers{m.registry, current}, opts).ServeHTTP(w, r)
	})
}
