package main

import (
	"math"
	"testing"

	"reins/internal/testkit/expect"
)

func TestATargetIsMetOnlyByAFigureWithinIt(t *testing.T) {
	peer := comparison{"peer", 10}
	for _, c := range []struct {
		row
		want string
	}{
		{row{"", 2000, peer, atLeastTimes(200)}, "met"},
		{row{"", 1999, peer, atLeastTimes(200)}, "**missed**"},
		{row{"", 0.9, peer, atMostTimes(0.1)}, "met"},
		{row{"", 1.1, peer, atMostTimes(0.1)}, "**missed**"},
		{row{"", 0, peer, atMost(0)}, "met"},
		{row{"", 36, peer, atMost(35)}, "**missed**"},
		{row{"", 1, comparison{}, atMostTimes(2)}, "not measured"},
		{row{"", 1, comparison{"peer", -0.01}, atMostTimes(2)}, "not measured"},
		{row{"", math.NaN(), peer, atMost(35)}, "not measured"},
		{row{"", 1, peer, target{}}, ""},
	} {
		if got := c.verdict(); got != c.want {
			t.Errorf("%+v is %q", c.row, got)
		}
	}
}

func TestFiguresKeepEveryWholeDigit(t *testing.T) {
	for x, want := range map[float64]string{0.12345: "0.123", 99.96: "100", 999.6: "1,000", 12345.6: "12,346", 1_000_050: "1,000,050"} {
		expect.Equal(t, "the figure", formatNumber(x), want)
	}
}
