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
	beside  other
	target  target
}

type other struct {
	name   string
	figure float64
}

// target is a bound on a figure, or on its ratio to the other's. The zero value is none.
type target struct {
	bound          float64
	least, ofRatio bool
	set            bool
}

func atMost(figure float64) target      { return target{bound: figure, set: true} }
func atMostTimes(ratio float64) target  { return target{bound: ratio, ofRatio: true, set: true} }
func atLeastTimes(ratio float64) target { return target{ratio, true, true, true} }

func (t target) String() string {
	switch {
	case !t.set:
		return ""
	case t.least:
		return "≥ " + times(t.bound)
	case t.ofRatio:
		return "≤ " + times(t.bound)
	}
	return "≤ " + figure(t.bound)
}

func (r row) ratio() float64 {
	if r.beside.name == "" || r.beside.figure <= 0 {
		return math.NaN()
	}
	return r.ours / r.beside.figure
}

func (r row) verdict() string {
	x := r.ours
	if r.target.ofRatio {
		x = r.ratio()
	}
	switch {
	case !r.target.set:
		return ""
	case math.IsNaN(x):
		return "not measured"
	case x == r.target.bound || x > r.target.bound == r.target.least:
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
		beside, ratio := "", ""
		if r.beside.name != "" {
			beside = r.beside.name + ": " + figure(r.beside.figure)
		}
		if r.ratio() > 0 {
			ratio = times(r.ratio())
		}
		line(r.measure, figure(r.ours), beside, ratio, r.target.String(), r.verdict())
	}
	_ = w.Flush()
	return out.String()
}

func times(ratio float64) string {
	if ratio < 0.25 {
		return "1/" + figure(1/ratio)
	}
	return figure(ratio) + "×"
}

// figure keeps three significant digits, and every whole one.
func figure(x float64) string {
	switch {
	case math.IsNaN(x) || math.IsInf(x, 0):
		return "n/a"
	case x >= 999.5:
		n := int(math.Round(x))
		thousands := fmt.Sprint(n / 1000)
		if n >= 1_000_000 {
			thousands = figure(float64(n / 1000))
		}
		return fmt.Sprintf("%s,%03d", thousands, n%1000)
	}
	return fmt.Sprintf("%.3g", x)
}
