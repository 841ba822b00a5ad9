package retry

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"reins/internal/testkit/expect"
)

func TestDelayDoublesUpToTheMaximumLessAQuarterAtMost(t *testing.T) {
	b := Backoff{Min: time.Second, Max: time.Minute}
	for n, want := range map[int]time.Duration{-1: time.Second, 0: time.Second, 1: 2 * time.Second, 5: 32 * time.Second, 6: time.Minute, 64: time.Minute, 1 << 30: time.Minute} {
		seen := map[time.Duration]bool{}
		for range 100 {
			got := b.Delay(n)
			seen[got] = true
			if got > want || got < want*3/4 {
				t.Fatalf("Delay(%d) = %s, want %s or up to a quarter less", n, got, want)
			}
		}
		expect.Equal(t, "the delays vary", len(seen) > 1, true)
	}
	expect.Equal(t, "the zero Backoff", Backoff{}.Delay(3), 0)
}

func TestAfterReadsSecondsDatesAndMilliseconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		date := func(d time.Duration) string { return time.Now().Add(d).UTC().Format(http.TimeFormat) }
		for text, want := range map[string]time.Duration{
			"": 0, "7": 7 * time.Second, "1.5": 1500 * time.Millisecond, "-3": 0, "soon": 0, "NaN": 0, "Inf": MaxAfter, "1e999": MaxAfter,
			date(time.Minute): time.Minute, date(-time.Minute): 0, date(1000 * time.Hour): MaxAfter,
		} {
			expect.Equal(t, "Retry-After: "+text, After(http.Header{"Retry-After": {text}}), want)
		}
		expect.Equal(t, "both headers", After(http.Header{"Retry-After": {"1"}, "Retry-After-Ms": {"250"}}), 250*time.Millisecond)
	})
}
