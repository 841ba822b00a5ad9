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

// gauge is something that must not grow by more than a tenth and its slack.
type gauge struct {
	name, metric string
	unit, slack  float64
	// quantile picks the sample that stands for a window, from the least at 0.
	quantile float64
}

// The heap is at its least just after a collection, when all of it is live.
var gauges = []gauge{
	{"RSS, MiB", "process_resident_memory_bytes", 1 << 20, 2, 0.5},
	{"live heap, MiB", "go_memstats_heap_alloc_bytes", 1 << 20, 0.5, 0.02},
	{"goroutines", "go_goroutines", 1, 5, 0.5},
	{"file descriptors", "process_open_fds", 1, 5, 0.5},
}

// windows returns the values for the second fifth of the samples and for the last.
// The first fifth is for caches to fill and retention to begin.
func (g gauge) windows(samples []float64) (first, last float64, grew bool) {
	pick := func(window []float64) float64 {
		return slices.Sorted(slices.Values(window))[int(g.quantile*float64(len(window)))] / g.unit
	}
	fifth := len(samples) / 5
	first, last = pick(samples[fifth:2*fifth]), pick(samples[len(samples)-fifth:])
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
	for sleep(soakCtx, time.Minute) && !slices.ContainsFunc(h.nodes, (*node).hasExited) {
		_, _ = fmt.Fprintf(h.progress, "%s of %s, %d runs\n", time.Since(h.began).Round(time.Minute), h.length, h.count(&h.ended))
	}
	stop()
	if err := h.waitUntilSettled(ctx); ctx.Err() != nil {
		return err
	} else if err != nil {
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

// wrongEnds judges by what clients saw, since retention has emptied the ledger.
func wrongEnds(tickets []*ticket) (found []violation) {
	for _, t := range tickets {
		if len(t.ends) > 1 || len(t.ends) == 1 && !t.mayEnd(t.ends[0]) {
			found = append(found, violation{checkOutcomes, fmt.Sprintf("%s ended %v", t, t.ends)})
		}
	}
	return found
}

// checkGrowth prints the windows.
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
