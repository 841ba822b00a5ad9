package crash

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

const (
	soakTicketInterval = 50 * time.Millisecond // between tickets
	sampleEvery        = 500 * time.Millisecond
	checkGrowth        = "growth"
)

// gauge is a metric that may grow by at most 10% plus its slack.
type gauge struct {
	name, metric string
	unit, slack  float64
	// quantile selects the sample that represents a window: 0 is the smallest, and 0.5 the median.
	quantile float64
}

// gauges uses a low quantile for the heap, because the heap is smallest just after a collection,
// when all of it is live.
var gauges = []gauge{
	{"RSS, MiB", "process_resident_memory_bytes", 1 << 20, 2, 0.5},
	{"live heap, MiB", "go_memstats_heap_alloc_bytes", 1 << 20, 0.5, 0.02},
	{"goroutines", "go_goroutines", 1, 5, 0.5},
	{"file descriptors", "process_open_fds", 1, 5, 0.5},
}

// windows compares the second fifth of the samples with the last fifth. It ignores the first fifth,
// during which caches fill and retention starts.
func (g gauge) windows(samples []float64) (first, last float64, grew bool) {
	pick := func(window []float64) float64 {
		return slices.Sorted(slices.Values(window))[int(g.quantile*float64(len(window)))] / g.unit
	}
	fifth := len(samples) / 5
	first = pick(samples[fifth : 2*fifth])
	last = pick(samples[len(samples)-fifth:])
	return first, last, last > 1.1*first+g.slack
}

// metricSamples is one node's samples, by metric.
type metricSamples map[string][]float64

func (s metricSamples) add(metrics string) {
	for _, g := range gauges {
		var value float64
		if _, rest, ok := strings.Cut(metrics, "\n"+g.metric+" "); ok {
			if _, err := fmt.Sscan(rest, &value); err == nil {
				s[g.metric] = append(s[g.metric], value)
			}
		}
	}
}

func runSoakTest(ctx context.Context, h *harness) error {
	samples := map[*node]metricSamples{}
	for _, n := range h.nodes {
		samples[n] = metricSamples{}
	}
	soakCtx, stop := context.WithTimeout(ctx, h.length)
	defer stop()
	every := func(d time.Duration, do func()) {
		h.background(func() {
			for tick := time.Tick(d); soakCtx.Err() == nil; <-tick {
				do()
			}
		})
	}
	visits := map[string]int{}
	every(soakTicketInterval, func() { h.addTickets(1) })
	for name, visit := range transientClients {
		every(visitEvery, func() {
			if err := visit(soakCtx, h); err != nil && soakCtx.Err() == nil {
				h.reportViolation(checkAlive, "a visit by %s failed: %v", name, err)
			}
			h.locked(func() { visits[name]++ })
		})
	}
	every(sampleEvery, func() {
		for _, n := range h.nodes {
			_, metrics, _ := h.fetch(soakCtx, http.MethodGet, "http://"+n.address+"/metrics", nil, nil)
			h.locked(func() { samples[n].add(string(metrics)) })
		}
	})
	for sleep(soakCtx, time.Minute) && !slices.ContainsFunc(h.nodes, (*node).HasExited) {
		_, _ = fmt.Fprintf(h.progress, "%s of %s, %d runs\n", time.Since(h.began).Round(time.Minute), h.length, h.count(&h.ended))
	}
	stop()
	err := h.waitUntilSettled(ctx)
	if ctx.Err() != nil {
		return err
	}
	if err != nil {
		h.reportViolation(checkLost, "the load stalled: %v", err)
	}
	for _, n := range h.nodes {
		h.reportUnexpectedExit(n)
	}
	var found []violation
	h.locked(func() {
		fmt.Printf("%d runs in %s, kept for %s; visits: %s\n", h.ended, h.length, h.retention, formatCounts(visits))
		found = slices.Concat(h.violations, wrongEnds(h.tickets), h.checkGrowth(samples))
	})
	return printViolations(found)
}

// wrongEnds checks the ends that clients saw, because retention has deleted most runs from the
// ledger.
func wrongEnds(tickets []*ticket) (found []violation) {
	for _, t := range tickets {
		if len(t.ends) > 1 || len(t.ends) == 1 && !t.mayEnd(t.ends[0]) {
			found = append(found, violation{checkOutcomes, fmt.Sprintf("%s ended %v", t, t.ends)})
		}
	}
	return found
}

// checkGrowth prints each gauge's two windows, and returns a violation for each gauge that grew or
// was not sampled enough.
func (h *harness) checkGrowth(samples map[*node]metricSamples) (found []violation) {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer func() { _ = w.Flush() }()
	_, _ = fmt.Fprintln(w, "\t\tfirst window\tlast window")
	for _, n := range h.nodes {
		for _, g := range gauges {
			values := samples[n][g.metric]
			switch {
			case len(values) == 0 && runtime.GOOS != "linux":
				_, _ = fmt.Fprintf(w, "%s\t%s\tnot in /metrics here\n", n.name, g.name)
			case len(values) < int(h.length/sampleEvery/2):
				found = append(found, violation{checkGrowth, fmt.Sprintf("%s gave %s only %d times", n.name, g.metric, len(values))})
			default:
				first, last, grew := g.windows(values)
				_, _ = fmt.Fprintf(w, "%s\t%s\t%.1f\t%.1f\n", n.name, g.name, first, last)
				if grew {
					found = append(found, violation{checkGrowth, fmt.Sprintf("%s: %s went from %.1f to %.1f", n.name, g.name, first, last)})
				}
			}
		}
	}
	return found
}
