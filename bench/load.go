package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	sessions = 32 // in use at once, under load
	// turns is how many each session gets before it is replaced. A run costs more as its
	// session grows, and this keeps the work equal for a fast gateway and a slow one.
	turns = 5
)

type samples []time.Duration

// percentile is by nearest rank, in milliseconds. It is NaN with no samples.
func (s samples) percentile(p int) float64 {
	if len(s) == 0 {
		return math.NaN()
	}
	return slices.Sorted(slices.Values(s))[(len(s)*p+99)/100-1].Seconds() * 1000
}

func (s samples) median() float64 { return s.percentile(50) }

// tally is the outcome of some runs. Latencies are those of the good ones.
type tally struct {
	acks, finals samples
	failures     []error
	elapsed      time.Duration
}

func (t *tally) add(more tally) {
	t.acks, t.finals = append(t.acks, more.acks...), append(t.finals, more.finals...)
	t.failures, t.elapsed = append(t.failures, more.failures...), t.elapsed+more.elapsed
}

// rate counts a failed run as done, which forgives a peer that sheds load.
func (t tally) rate() float64 { return float64(len(t.finals)+len(t.failures)) / t.elapsed.Seconds() }

func (t tally) err() error {
	if len(t.failures) == 0 {
		return nil
	}
	return fmt.Errorf("%d runs failed, the first with: %w", len(t.failures), t.failures[0])
}

func newSession() string { return "agent:main:" + strings.ToLower(rand.Text()) }

// converse gives a session n turns, one after another.
func (c *conn) converse(ctx context.Context, sessionKey string, n int) (t tally) {
	for range n {
		if ack, final, err := c.turn(ctx, sessionKey); err != nil {
			t.failures = append(t.failures, err)
		} else {
			t.acks, t.finals = append(t.acks, ack), append(t.finals, final)
		}
	}
	return t
}

// drive keeps width sessions going. It starts another for as long as more says so,
// which is told how many have been started.
func (c *conn) drive(ctx context.Context, width int, more func(started int) bool) (tally, error) {
	var (
		t       tally
		started int
		mu      sync.Mutex
		places  sync.WaitGroup
	)
	next := func(last tally) bool {
		mu.Lock()
		defer mu.Unlock()
		t.add(last)
		started++
		return more(started-1) && c.broken(ctx) == nil
	}
	began := time.Now()
	for range width {
		places.Go(func() {
			for last := (tally{}); next(last); {
				last = c.converse(ctx, newSession(), turns)
			}
		})
	}
	places.Wait()
	t.elapsed = time.Since(began)
	return t, c.broken(ctx)
}

func untilRuns(n int) func(int) bool { return func(started int) bool { return started*turns < n } }

func lasting(d time.Duration) func(int) bool {
	end := time.Now().Add(d)
	return func(int) bool { return time.Now().Before(end) }
}
