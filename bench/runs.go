package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// record is what one gateway did.
type record struct {
	name         string
	starts       samples
	serial, busy tally
	after        footprint
}

// runs has each gateway in turn run its own agent, on the same requests over one connection.
func (b *bench) runs(ctx context.Context) ([]row, error) {
	servers, err := b.gateways(ctx)
	if err != nil {
		return nil, err
	}
	records := make([]record, len(servers))
	for i, s := range servers {
		progress("  %s", s.name)
		records[i], err = b.record(ctx, s)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.name, err)
		}
		if err := records[i].busy.err(); err != nil {
			progress("  %v", err)
		}
	}
	ours := records[0]
	var clawdbot, faster, slower record
	if peers := records[1:]; len(peers) > 0 {
		clawdbot, faster, slower = peers[0], peers[0], peers[1]
		if slower.busy.rate() > faster.busy.rate() {
			faster, slower = slower, faster
		}
	}
	compare := func(measure string, peer record, t target, of func(record) float64) row {
		return row{measure, of(ours), other{peer.name, of(peer)}, t}
	}
	rate := func(r record) float64 { return r.busy.rate() }
	rows := []row{
		compare("32 sessions: runs a second", faster, atLeastTimes(200), rate),
		compare("32 sessions: runs a second", slower, target{}, rate),
		compare("32 sessions: failed runs, %", faster, atMost(0), func(r record) float64 {
			return 100 * float64(len(r.busy.failures)) / float64(len(r.busy.failures)+len(r.busy.finals))
		}),
		compare("32 sessions: final p99, ms", faster, target{}, func(r record) float64 { return r.busy.finals.percentile(99) }),
		compare("one run at a time: ack p50, ms", clawdbot, atMostTimes(0.1), func(r record) float64 { return r.serial.acks.median() }),
		compare("one run at a time: final p50, ms", clawdbot, atMostTimes(0.05), func(r record) float64 { return r.serial.finals.median() }),
		compare("start to `hello-ok`, ms", clawdbot, atMostTimes(0.01), func(r record) float64 { return r.starts.median() }),
		compare("RSS after that load, MiB", clawdbot, target{}, func(r record) float64 { return r.after.rss }),
	}
	if slower.name == "" {
		rows = slices.Delete(rows, 1, 2)
	}
	return rows, errors.Join(ours.serial.err(), ours.busy.err())
}

func (b *bench) record(ctx context.Context, s *server) (r record, err error) {
	r.starts, err = s.restart(ctx, 2)
	if err != nil {
		return r, err
	}
	g, err := s.start(ctx)
	if err != nil {
		return r, err
	}
	defer g.stop()
	r.name, r.starts = s.name, append(r.starts, g.startup)
	g.converse(ctx, newSession(), turns) // for whatever a gateway loads on first use
	r.serial, err = g.drive(ctx, 1, untilRuns(100))
	if err != nil {
		return r, err
	}
	r.busy, err = g.drive(ctx, sessions, lasting(b.load))
	if err != nil {
		return r, err
	}
	r.after, err = g.settled(ctx)
	return r, err
}
