package main

import (
	"fmt"
	"math"
	"strings"
	"text/tabwriter"
)

// row is one of Reins's figures, and what it is compared with, if anything.
type row struct {
	measure string
	ours    float64
	beside  comparison
	target  target
}

type comparison struct {
	name  string
	value float64
}

// target is a bound on a figure, or on its ratio to the comparison. The zero value means no target.
type target struct {
	bound              float64
	isMinimum, isRatio bool
	set                bool
}

func atMost(figure float64) target      { return target{bound: figure, set: true} }
func atMostTimes(ratio float64) target  { return target{bound: ratio, isRatio: true, set: true} }
func atLeastTimes(ratio float64) target { return target{ratio, true, true, true} }

func (t target) String() string {
	switch {
	case !t.set:
		return ""
	case t.isMinimum:
		return "≥ " + formatRatio(t.bound)
	case t.isRatio:
		return "≤ " + formatRatio(t.bound)
	}
	return "≤ " + formatNumber(t.bound)
}

func (r row) ratio() float64 {
	if r.beside.name == "" || r.beside.value <= 0 {
		return math.NaN()
	}
	return r.ours / r.beside.value
}

func (r row) verdict() string {
	x := r.ours
	if r.target.isRatio {
		x = r.ratio()
	}
	switch {
	case !r.target.set:
		return ""
	case math.IsNaN(x):
		return "not measured"
	case r.target.isMinimum && x >= r.target.bound, !r.target.isMinimum && x <= r.target.bound:
		return "met"
	}
	return "**missed**"
}

type table []row

func (t table) String() string {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 0, ' ', 0)
	line := func(cells ...string) { _, _ = fmt.Fprintf(w, "| %s \t|\n", strings.Join(cells, " \t| ")) }
	line("measure", "Reins", "beside", "ratio", "target", "")
	line("---", "---:", "---", "---:", "---", "---")
	for _, r := range t {
		beside := ""
		ratio := ""
		if r.beside.name != "" {
			beside = r.beside.name + ": " + formatNumber(r.beside.value)
		}
		if r.ratio() > 0 {
			ratio = formatRatio(r.ratio())
		}
		line(r.measure, formatNumber(r.ours), beside, ratio, r.target.String(), r.verdict())
	}
	_ = w.Flush()
	return out.String()
}

func formatRatio(ratio float64) string {
	if ratio < 0.25 {
		return "1/" + formatNumber(1/ratio)
	}
	return formatNumber(ratio) + "×"
}

// formatNumber rounds to three significant digits, or from 1,000 up to a whole number with
// thousands separators.
func formatNumber(x float64) string {
	switch {
	case math.IsNaN(x) || math.IsInf(x, 0):
		return "n/a"
	case x >= 999.5:
		n := int(math.Round(x))
		thousands := fmt.Sprint(n / 1000)
		if n >= 1_000_000 {
			thousands = formatNumber(float64(n / 1000))
		}
		return fmt.Sprintf("%s,%03d", thousands, n%1000)
	}
	return fmt.Sprintf("%.3g", x)
}
