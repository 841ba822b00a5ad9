// Package metrics counts what the gateway does, and writes it in Prometheus's text format.
// Prometheus's own client is not used, since it would add 2 MiB to the idle memory.
package metrics

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"

	"reins/internal/core/run"
)

// Kind is a metric's type.
type Kind string

// The kinds.
const (
	Counter   Kind = "counter"
	Gauge     Kind = "gauge"
	histogram Kind = "histogram"
)

// Family is a metric, with a value for each set of Labels.
type Family struct {
	Name   string
	Kind   Kind
	Help   string
	Values map[string]float64
}

// One is the Values of a metric with no labels.
func One[N int | int64 | uint64 | float64](value N) map[string]float64 {
	return map[string]float64{"": float64(value)}
}

// Labels makes a key of Values from pairs of names and values. The values are Reins's own
// names and ids, which Go and Prometheus quote alike.
func Labels(pairs ...string) string {
	text := []byte{'{'}
	for pair := range slices.Chunk(pairs, 2) {
		text = append(strconv.AppendQuote(append(append(text, pair[0]...), '='), pair[1]), ',')
	}
	return string(text[:len(text)-1]) + "}"
}

func (f Family) write(to *bytes.Buffer, series []string) {
	fmt.Fprintf(to, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", f.Name, f.Help, f.Kind)
	for _, name := range series {
		fmt.Fprintf(to, "%s%s %s\n", f.Name, name, strconv.FormatFloat(f.Values[name], 'f', -1, 64))
	}
}

// bounds are those of each histogram's buckets, in seconds.
var bounds = [...]float64{0.005, 0.02, 0.08, 0.32, 1.28, 5.12, 20.48, 81.92, 327.68, 1310.72}

type durations struct {
	upTo       [len(bounds)]float64
	sum, count float64
}

func (d *durations) observe(seconds float64) {
	d.sum, d.count = d.sum+seconds, d.count+1
	for i, bound := range bounds {
		if seconds <= bound {
			d.upTo[i]++
		}
	}
}

func (d *durations) write(to *bytes.Buffer, name, help string) {
	f := Family{name, histogram, help, map[string]float64{"_sum": d.sum, "_count": d.count, `_bucket{le="+Inf"}`: d.count}}
	var series []string
	for i, bound := range bounds {
		series = append(series, "_bucket"+Labels("le", fmt.Sprint(bound)))
		f.Values[series[i]] = d.upTo[i]
	}
	f.write(to, append(series, `_bucket{le="+Inf"}`, "_sum", "_count"))
}

// Metrics counts this node's runs since the process started.
type Metrics struct {
	mu                 sync.Mutex
	runs, tokens, cost map[string]float64
	queued, duration   durations
}

// New makes the metrics.
func New() *Metrics {
	return &Metrics{runs: map[string]float64{}, tokens: map[string]float64{}, cost: map[string]float64{}}
}

// RunEnded counts a run.
func (m *Metrics) RunEnded(r run.Run) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.runs[Labels("agent", r.Agent, "state", string(r.State))]++
	if u := r.Usage; u.Tokens() > 0 && r.Options.Parent == nil { // a parent's includes it
		m.tokens[Labels("agent", r.Agent, "kind", "input")] += float64(u.InputTokens)
		m.tokens[Labels("agent", r.Agent, "kind", "output")] += float64(u.OutputTokens)
		m.tokens[Labels("agent", r.Agent, "kind", "cache_read")] += float64(u.CacheReadTokens)
		m.tokens[Labels("agent", r.Agent, "kind", "cache_write")] += float64(u.CacheWriteTokens)
		m.cost[Labels("agent", r.Agent)] += u.CostUSD
	}
	if !r.StartedAt.IsZero() {
		m.queued.observe(r.StartedAt.Sub(r.CreatedAt).Seconds())
		m.duration.observe(r.EndedAt.Sub(r.StartedAt).Seconds())
	}
}

// Handler serves the metrics, with the process's and those that read gives.
func (m *Metrics) Handler(read func(context.Context) []Family) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var text bytes.Buffer
		families := append(read(r.Context()), process()...)
		m.mu.Lock()
		for _, f := range append(families,
			Family{"reins_runs_ended_total", Counter, "Runs that have ended.", m.runs},
			Family{"reins_model_tokens_total", Counter, "Tokens used by runs that have ended.", m.tokens},
			Family{"reins_model_cost_usd_total", Counter, "Cost of runs that have ended.", m.cost},
		) {
			if len(f.Values) > 0 {
				f.write(&text, slices.Sorted(maps.Keys(f.Values)))
			}
		}
		m.queued.write(&text, "reins_run_queue_seconds", "Time from a run's acceptance to its start.")
		m.duration.write(&text, "reins_run_duration_seconds", "Time from a run's start to its end.")
		m.mu.Unlock()
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		_, _ = w.Write(text.Bytes())
	})
}
