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
	soakPace    = 50 * time.Millisecond // between tickets
	sampleEvery = 500 * time.Millisecond
	checkGrowth = "growth"
)

// gauge is something that must not grow by more than a tenth and its slack.
type gauge struct {
	name, metric string
	unit, slack  float64
	// rank picks the sample that stands for a window, from the least at 0.
	rank float64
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
		return slices.Sorted(slices.Values(window))[int(g.rank*float64(len(window)))] / g.unit
	}
	fifth := len(samples) / 5
	first, last = pick(samples[fifth:2*fifth]), pick(samples[len(samples)-fifth:])
	return first, last, last > 1.1*first+g.slack
}

// readings is one node's samples, by metric.
type readings map[string][]float64

func (s readings) add(metrics string) {
	for _, g := range gauges {
		var value float64
		if _, rest, ok := strings.Cut(metrics, "\n"+g.metric+" "); ok {
			if _, err := fmt.Sscan(rest, &value); err == nil {
				s[g.metric] = append(s[g.metric], value)
			}
		}
	}
}

func soak(ctx context.Context, r *rig) error {
	samples := map[*node]readings{}
	for _, n := range r.nodes {
		samples[n] = readings{}
	}
	steady, stop := context.WithTimeout(ctx, r.length)
	defer stop()
	every := func(d time.Duration, do func()) {
		r.background(func() {
			for tick := time.Tick(d); steady.Err() == nil; <-tick {
				do()
			}
		})
	}
	visits := map[string]int{}
	every(soakPace, func() { r.offer(1) })
	for name, visit := range visitors {
		every(visitEvery, func() {
			if err := visit(steady, r); err != nil && steady.Err() == nil {
				r.witness(checkAlive, "a visit by %s failed: %v", name, err)
			}
			r.note(func() { visits[name]++ })
		})
	}
	every(sampleEvery, func() {
		for _, n := range r.nodes {
			_, metrics, _ := r.fetch(steady, http.MethodGet, "http://"+n.address+"/metrics", nil, nil)
			r.note(func() { samples[n].add(string(metrics)) })
		}
	})
	for sleep(steady, time.Minute) && !slices.ContainsFunc(r.nodes, (*node).gone) {
		_, _ = fmt.Fprintf(r.progress, "%s of %s, %d runs\n", time.Since(r.began).Round(time.Minute), r.length, r.count(&r.ended))
	}
	stop()
	if err := r.settle(ctx); ctx.Err() != nil {
		return err
	} else if err != nil {
		r.witness(checkLost, "the load stalled: %v", err)
	}
	for _, n := range r.nodes {
		r.noteDeath(n)
	}
	var found []violation
	r.note(func() {
		fmt.Printf("%d runs in %s, kept for %s; visits: %s\n", r.ended, r.length, r.retention, tally(visits))
		found = slices.Concat(r.witnessed, wrongEnds(r.tickets), r.growth(samples))
	})
	return conclude(found)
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

// growth prints the windows.
func (r *rig) growth(samples map[*node]readings) (found []violation) {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer func() { _ = w.Flush() }()
	_, _ = fmt.Fprintln(w, "\t\tfirst window\tlast window")
	for _, n := range r.nodes {
		for _, g := range gauges {
			values := samples[n][g.metric]
			switch {
			case len(values) == 0 && runtime.GOOS != "linux":
				_, _ = fmt.Fprintf(w, "%s\t%s\tnot in /metrics here\n", n.name, g.name)
			case len(values) < int(r.length/sampleEvery/2):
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
