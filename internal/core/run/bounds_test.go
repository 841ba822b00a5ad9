package run_test

import (
	"math"
	"testing"
	"time"

	"reins/internal/core/run"
	"reins/internal/testkit/expect"
)

func TestArithmeticOnDurationsStopsAtTheLongest(t *testing.T) {
	const longest = time.Duration(math.MaxInt64)
	expect.Same(t, run.DurationOf(1.5, time.Second), 1500*time.Millisecond)
	expect.Same(t, run.DurationOf(1, longest), longest)
	expect.Same(t, run.DurationOf(3, longest), longest)
	expect.Same(t, run.DurationOf(-1, time.Second), 0)
	expect.Same(t, run.DurationOf(math.NaN(), time.Second), 0)
	expect.Same(t, run.AddDurations(time.Second, time.Minute), 61*time.Second)
	expect.Same(t, run.AddDurations(longest, time.Second), longest)
}

func TestSumsOfUsageStopAtTheirBounds(t *testing.T) {
	most := run.Usage{InputTokens: math.MaxInt64, OutputTokens: math.MaxInt64, CostUSD: math.MaxFloat64}
	expect.Same(t, most.Add(most), run.Usage{InputTokens: run.MaxTokens, OutputTokens: run.MaxTokens, CostUSD: run.MaxUSD})
	expect.Same(t, most.Tokens(), 2*run.MaxTokens)
}
