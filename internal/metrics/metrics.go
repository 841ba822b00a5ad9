// Package metrics counts what the gateway does, for Prometheus.
package metrics

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"reins/internal/engine"
	"reins/internal/run"
)

// Metrics counts since the process started.
type Metrics struct {
	registry *prometheus.Registry
	runs     *prometheus.CounterVec
	tokens   *prometheus.CounterVec
	cost     *prometheus.CounterVec
	queued   prometheus.Histogram
	duration prometheus.Histogram
}

// New makes the metrics.
func New() *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	seconds := func(name, help string) prometheus.Histogram {
		return promauto.With(registry).NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.005, 4, 10)})
	}
	return &Metrics{
		registry: registry,
		runs:     counter("reins_runs_ended_total", "Runs that have ended.", "agent", "state"),
		tokens:   counter("reins_model_tokens_total", "Tokens used by runs that have ended.", "agent", "kind"),
		cost:     counter("reins_model_cost_usd_total", "Cost of runs that have ended.", "agent"),
		queued:   seconds("reins_run_queue_seconds", "Time from a run's acceptance to its start."),
		duration: seconds("reins_run_duration_seconds", "Time from a run's start to its end."),
	}
}

// RunEnded counts a run.
func (m *Metrics) RunEnded(r run.Run) {
	m.runs.WithLabelValues(r.Agent, string(r.State)).Inc()
	if u := r.Usage; u.Tokens() > 0 && r.Options.Parent == nil { // a parent's includes it
		m.tokens.WithLabelValues(r.Agent, "input").Add(float64(u.InputTokens))
		m.tokens.WithLabelValues(r.Agent, "output").Add(float64(u.OutputTokens))
		m.tokens.WithLabelValues(r.Agent, "cache_read").Add(float64(u.CacheReadTokens))
		m.tokens.WithLabelValues(r.Agent, "cache_write").Add(float64(u.CacheWriteTokens))
		m.cost.WithLabelValues(r.Agent).Add(u.CostUSD)
	}
	if !r.StartedAt.IsZero() {
		m.queued.Observe(r.StartedAt.Sub(r.CreatedAt).Seconds())
		m.duration.Observe(r.EndedAt.Sub(r.StartedAt).Seconds())
	}
}

// Handler serves the metrics, with an engine's load among them. Call it once.
func (m *Metrics) Handler(e *engine.Engine) http.Handler {
	for status, count := range map[string]func() int{
		"queued":  func() int { return e.Load().Queued },
		"working": func() int { return e.Load().Working },
		"waiting": func() int { return e.Load().Waiting },
	} {
		opts := prometheus.GaugeOpts{Name: "reins_runs_open", Help: "Runs that have not ended.", ConstLabels: prometheus.Labels{"status": status}}
		promauto.With(m.registry).NewGaugeFunc(opts, func() float64 { return float64(count()) })
	}
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}
