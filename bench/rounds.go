package main

import (
	"context"
	"slices"
	"sync"
	"time"
)

// alternate calls every step once in each of n rounds. It reverses their order after each round, so that
// no step always follows the same neighbour.
func alternate(n int, steps ...func() error) error {
	steps = slices.Clone(steps)
	for range n {
		for _, step := range steps {
			if err := step(); err != nil {
				return err
			}
		}
		slices.Reverse(steps)
	}
	return nil
}

// runRound keeps width sessions busy for d, spread evenly over the gateways. Each session does at least one
// run. Unlike runLoad, runRound does not finish a session's turns once d has passed, so that a round on a
// slow store stays short.
func runRound(ctx context.Context, gateways []*gateway, width int, d time.Duration) (total loadResult) {
	results := make([]loadResult, width)
	began := time.Now()
	var workers sync.WaitGroup
	for i := range results {
		workers.Go(func() {
			g := gateways[i%len(gateways)]
			var sessionKey string
			for turn := 0; turn == 0 || time.Since(began) < d && g.lostErr(ctx) == nil; turn++ {
				if turn%turnsPerSession == 0 {
					sessionKey = newSession()
				}
				results[i].add(g.runSession(ctx, sessionKey, 1))
			}
		})
	}
	workers.Wait()
	total.elapsed = time.Since(began)
	for _, r := range results {
		total.add(r)
	}
	return total
}
