package main

import (
	"fmt"
	"math"
	"runtime"
	"strings"
	"text/tabwriter"
)

// report is everything that is printed. Reins's result is the first.
type report struct {
	results    []result
	binarySize int64
	fsyncRate  float64
	inMemory   bool
}

// row is one figure for each gateway.
type row struct {
	label string
	of    func(result) float64
	// advantage says how many times better ours is. It is nil for a count.
	advantage func(ours, theirs float64) float64
}

func higher(ours, theirs float64) float64 { return ours / theirs }
func lower(ours, theirs float64) float64  { return theirs / ours }

func rows() []row {
	busy := fmt.Sprintf("%d sessions: ", sessions)
	all := []row{
		{busy + "runs a second", func(r result) float64 { return r.busy.rate(len(r.busy.finals)) }, higher},
		// A peer that sheds load loses twice in the row above. This one forgives it.
		{busy + "the same, with failed runs", func(r result) float64 { return r.busy.rate(len(r.busy.finals) + len(r.busy.failures)) }, higher},
	}
	all = append(all, tallyRows(busy, func(r result) tally { return r.busy })...)
	all = append(all, tallyRows("one at a time: ", func(r result) tally { return r.serial })...)
	return append(all,
		row{"restart to hello-ok, ms", func(r result) float64 { return r.startup.Seconds() * 1000 }, lower},
		row{"idle after start: RSS, MiB", func(r result) float64 { return r.fresh.rss }, lower},
		row{"idle after start: RssAnon, MiB", func(r result) float64 { return r.fresh.anon }, lower},
		row{"idle after load: RSS, MiB", func(r result) float64 { return r.used.rss }, lower},
		row{"idle after load: RssAnon, MiB", func(r result) float64 { return r.used.anon }, lower},
	)
}

func tallyRows(prefix string, of func(result) tally) []row {
	return []row{
		{prefix + "runs ok", func(r result) float64 { return float64(len(of(r).finals)) }, nil},
		{prefix + "runs failed", func(r result) float64 { return float64(len(of(r).failures)) }, nil},
		{prefix + "ack p50, ms", func(r result) float64 { return percentile(of(r).acks, 50) }, lower},
		{prefix + "ack p99, ms", func(r result) float64 { return percentile(of(r).acks, 99) }, lower},
		{prefix + "final p50, ms", func(r result) float64 { return percentile(of(r).finals, 50) }, lower},
		{prefix + "final p99, ms", func(r result) float64 { return percentile(of(r).finals, 99) }, lower},
	}
}

func (r report) String() string {
	var out strings.Builder
	r.table(&out)
	fmt.Fprintf(&out, "\n%s/%s, %d cores. Each session gets %d turns. Reins's binary is %.1f MiB. The disk does %.0f fsyncs a second.\n",
		runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), turns, float64(r.binarySize)/(1<<20), r.fsyncRate)
	if r.inMemory {
		out.WriteString("The data was in memory, where fsync is free, so these figures flatter Reins: name a real disk with -dir.\n")
	}
	for _, m := range r.results {
		if failures := m.failures(); failures != nil {
			fmt.Fprintf(&out, "%s's first failed run: %v\n", m.name, failures[0])
		}
	}
	return out.String() + unmeasured
}

func (r report) table(out *strings.Builder) {
	ours, peers := r.results[0], r.results[1:]
	w := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	line := func(cells []string) { _, _ = fmt.Fprintln(w, strings.Join(cells, "\t")) }
	head := []string{"", ours.name}
	for _, p := range peers {
		head = append(head, p.name, "times better")
	}
	line(head)
	for _, row := range rows() {
		cells := []string{row.label, figure(row.of(ours))}
		for _, p := range peers {
			ratio := ""
			if row.advantage != nil {
				ratio = figure(row.advantage(row.of(ours), row.of(p)))
			}
			cells = append(cells, figure(row.of(p)), ratio)
		}
		line(cells)
	}
	_ = w.Flush()
}

// figure keeps three significant digits, and every whole one.
func figure(x float64) string {
	switch {
	case math.IsNaN(x) || math.IsInf(x, 0):
		return "n/a"
	case x >= 100:
		return fmt.Sprintf("%.0f", x)
	}
	return fmt.Sprintf("%.3g", x)
}
