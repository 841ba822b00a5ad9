package main

import (
	"context"
	"errors"
	"time"
)

const (
	// windDown lets the connections that a start has used time out.
	windDown = time.Minute
	// idleTime is as long as Go waits before it collects unasked, so that one collection is counted.
	idleTime = 2 * time.Minute
)

// idle leaves the gateways alone together, with no client.
func (b *bench) idle(ctx context.Context) ([]row, error) {
	servers, err := b.gateways(ctx)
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
	read := func(wait time.Duration) (prints []footprint) {
		err = errors.Join(err, pause(ctx, wait))
		for _, g := range all {
			f, failed := footprintOf(g.group)
			prints, err = append(prints, f), errors.Join(err, failed)
		}
		return prints
	}
	first, before, after := read(settleTime), read(windDown), read(idleTime)
	compare := func(measure string, t target, of func(i int) float64) row {
		r := row{measure: measure, ours: of(0), target: t}
		for i := 1; i < len(all); i++ { // the better of the peers
			if i == 1 || of(i) < r.beside.figure {
				r.beside = other{all[i].name, of(i)}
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
