package main

import (
	"context"
	"errors"
	"path/filepath"
)

// noSlower is the least ratio of speeds that counts as equal, given the noise between rounds.
const noSlower = 0.95

// measureBaseline compares this build of Reins with the one that -baseline names, both on SQLite.
func (b *bench) measureBaseline(ctx context.Context) ([]row, error) {
	if b.baseline == "" {
		progress("  skipped: give -baseline")
		return nil, nil
	}
	baselineBinary, err := filepath.Abs(b.baseline)
	if err != nil {
		return nil, err
	}
	var busy, lone [2]loadResult
	var steps []func() error
	for i, binary := range []string{b.binary, baselineBinary} {
		build := *b
		build.binary = binary
		g, err := build.startReins(ctx, "")
		if err != nil {
			return nil, err
		}
		defer g.stop()
		gateways := []*gateway{g}
		if err := runRound(ctx, gateways, sessions, b.loadTime/10).err(); err != nil { // warms up
			return nil, err
		}
		steps = append(steps, func() error {
			lone[i].add(runRound(ctx, gateways, 1, b.loadTime/20))
			busy[i].add(runRound(ctx, gateways, sessions, b.loadTime/10))
			return errors.Join(lone[i].err(), busy[i].err())
		})
	}
	// The target's margin is narrow, so this part takes more and shorter rounds than the others.
	if err := alternate(4*rounds, steps...); err != nil {
		return nil, err
	}
	const name = "the baseline"
	return []row{
		{"32 sessions: runs a second", busy[0].rate(), comparison{name, busy[1].rate()}, atLeastTimes(noSlower)},
		{"one run at a time: final p50, ms", lone[0].finals.median(), comparison{name, lone[1].finals.median()}, atMostTimes(1 / noSlower)},
	}, nil
}
