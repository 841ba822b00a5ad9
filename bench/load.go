package main

import (
	"context"
	"crypto/rand"
	"math"
	"slices"
	"strings"
	"sync"
	"time"
)

// tally is the outcome of some runs. Latencies are those of the good ones.
type tally struct {
	acks, finals []time.Duration
	failures     []error
	elapsed      time.Duration
}

func (t tally) rate(runs int) float64 { return float64(runs) / t.elapsed.Seconds() }

// drive keeps width sessions going, each with one run at a time. When a session
// has had all its turns, a new one takes its place if more says so; more is
// told how many sessions that place has finished.
func drive(ctx context.Context, c *conn, width int, more func(finished int) bool) (tally, error) {
	var (
		t      tally
		mu     sync.Mutex
		places sync.WaitGroup
	)
	converse := func() {
		key := "agent:main:" + strings.ToLower(rand.Text())
		for range turns {
			ack, final, err := c.turn(ctx, key)
			mu.Lock()
			if err != nil {
				t.failures = append(t.failures, err)
			} else {
				t.acks, t.finals = append(t.acks, ack), append(t.finals, final)
			}
			mu.Unlock()
		}
	}
	began := time.Now()
	for range width {
		places.Go(func() {
			for n := 0; n == 0 || more(n) && c.broken(ctx) == nil; n++ {
				converse()
			}
		})
	}
	places.Wait()
	t.elapsed = time.Since(began)
	return t, c.broken(ctx)
}

// percentile is by nearest rank, in milliseconds. It is NaN with no samples.
func percentile(samples []time.Duration, p int) float64 {
	if len(samples) == 0 {
		return math.NaN()
	}
	rank := (len(samples)*p + 99) / 100
	return slices.Sorted(slices.Values(samples))[rank-1].Seconds() * 1000
}
