package main

import (
	"context"
	"errors"
	"time"
)

const (
	// idleWarmUp lets the connections that a start has used time out.
	idleWarmUp = time.Minute
	// idleTime is as long as Go waits before it collects unasked, so that one collection is counted.
	idleTime = 2 * time.Minute
)

// measureIdle leaves the gateways alone together, with no client.
func (b *bench) measureIdle(ctx context.Context) ([]row, error) {
	servers, err := b.newGateways(ctx)
	if err != nil {
		return nil, err
	}
	all := make([]*gateway, len(servers))
	for i, s := range servers {
		all[i], err = s.start(ctx)
		if err != nil {
			return nil, err
		}
		defer all[i].stop()
		all[i].close()
	}
	read := func(wait time.Duration) (footprints []footprint) {
		err = errors.Join(err, sleep(ctx, wait))
		for _, g := range all {
			f, failed := readFootprint(g.group)
			footprints, err = append(footprints, f), errors.Join(err, failed)
		}
		return footprints
	}
	first, before, after := read(settleTime), read(idleWarmUp), read(idleTime)
	compare := func(measure string, t target, of func(i int) float64) row {
		r := row{measure: measure, ours: of(0), target: t}
		for i := 1; i < len(all); i++ { // the better of the peers
			if i == 1 || of(i) < r.beside.value {
				r.beside = comparison{all[i].name, of(i)}
			}
		}
		return r
	}
	return []row{
		compare("idle: RSS, MiB", atMost(35), func(i int) float64 { return max(first[i].rss, after[i].rss) }),
		compare("idle: of which not mapped files", target{}, func(i int) float64 { return max(first[i].anon, after[i].anon) }),
		compare("idle: threads woken a minute", atMost(10), func(i int) float64 { return (after[i].wakeups - before[i].wakeups) / idleTime.Minutes() }),
	}, err
}
