package main

import "context"

// measureSession compares turns 81 to 100 of one session with turns 981 to 1,000.
func (b *bench) measureSession(ctx context.Context) ([]row, error) {
	g, err := b.startReins(ctx, "")
	if err != nil {
		return nil, err
	}
	defer g.stop()
	key := newSession()
	var cost, sent [2]float64
	for i, n := range []int{100, 900} {
		t := g.runSession(ctx, key, n)
		if err := t.err(); err != nil {
			return nil, err
		}
		cost[i] = t.finals[n-20:].median()
		sent[i] = float64(b.model.lastRequest.Load()) / 1000
	}
	return []row{
		{"turn 1,000 of a session: context sent, KB", sent[1], comparison{"turn 100", sent[0]}, target{}},
		{"turn 1,000 of a session: final p50, ms", cost[1], comparison{"turn 100", cost[0]}, atMostTimes(sent[1] / sent[0])},
	}, nil
}
