package main

import (
	"context"
	"errors"
	"time"
)

const (
	// idleWarmUp is long enough for the connections opened during start-up to time out.
	idleWarmUp = time.Minute
	// idleTime is the interval of Go's forced garbage collection, so that the measurement includes
	// one.
	idleTime = 2 * time.Minute
)

// measureIdle measures the gateways side by side while no client is connected.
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
			footprints = append(footprints, f)
			err = errors.Join(err, failed)
		}
		return footprints
	}
	first := read(settleTime)
	before := read(idleWarmUp)
	after := read(idleTime)
	compare := func(measure string, t target, of func(i int) float64) row {
		r := row{measure: measure, ours: of(0), target: t}
		for i := 1; i < len(all); i++ { // the better of the peers
			if i == 1 || of(i) < r.beside.value {
				r.beside = comparison{all[i].name, of(i)}
			}
		}
		return r
	}
	wakeups := func(i int) float64 { return (after[i].wakeups - before[i].wakeups) / idleTime.Minutes() }
	return []row{
		compare("idle: private memory, MiB", atMost(16), func(i int) float64 { return max(first[i].anon, after[i].anon) }),
		compare("idle: RSS, MiB", target{}, func(i int) float64 { return max(first[i].rss, after[i].rss) }),
		compare("idle: threads woken a minute", atMost(10), wakeups),
	}, err
}
