package main

import (
	"context"
	"slices"
	"time"
)

// serialSessions makes a hundred runs, the fewest that have a 99th percentile.
const serialSessions = 100 / turns

// result is what was measured of one gateway.
type result struct {
	name         string
	startup      time.Duration
	serial, busy tally
	// Memory at rest: after a start, and after the load.
	fresh, used memory
}

func (r result) failures() []error { return slices.Concat(r.serial.failures, r.busy.failures) }

// memory is in MiB, and NaN where the system does not tell.
type memory struct{ rss, anon float64 }

func measure(ctx context.Context, g *gateway, o options) (r result, err error) {
	r.name = g.name
	// The first start makes files and fills caches, so it is not the one timed.
	p, err := g.start(ctx)
	if err != nil {
		return r, err
	}
	p.stop()
	if p, err = g.start(ctx); err != nil {
		return r, err
	}
	defer p.stop()
	r.startup = p.startup
	if r.fresh, err = p.rest(ctx, o.idle); err != nil {
		return r, err
	}
	// One session goes uncounted, for whatever a gateway loads on first use.
	if _, err = drive(ctx, p.conn, 1, func(int) bool { return false }); err != nil {
		return r, err
	}
	if r.serial, err = drive(ctx, p.conn, 1, func(n int) bool { return n < serialSessions }); err != nil {
		return r, err
	}
	end := time.Now().Add(o.load)
	if r.busy, err = drive(ctx, p.conn, sessions, func(int) bool { return time.Now().Before(end) }); err != nil {
		return r, err
	}
	r.used, err = p.rest(ctx, o.idle)
	return r, err
}

// rest leaves the gateway alone for a while, and then reads its memory.
func (p *process) rest(ctx context.Context, d time.Duration) (memory, error) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	if err := p.broken(ctx); err != nil {
		return memory{}, err
	}
	return memoryOf(p.group)
}
