package store

import (
	"context"
	"slices"

	"reins/internal/run"
)

func (t *tx) addEvents(n int64, events []run.Event) ([]run.Event, error) {
	if len(events) == 0 {
		return nil, nil
	}
	seq, err := one(t, scalar[int64], `SELECT coalesce(max(seq), 0) FROM events WHERE run = ?`, n)
	if err != nil {
		return nil, err
	}
	events = slices.Clone(events)
	for i := range events {
		e := &events[i]
		e.Seq = seq + int64(i) + 1
		err := t.exec(`INSERT INTO events (run, seq, stream, created_at, data) VALUES (?, ?, ?, ?, ?)`, n, e.Seq, e.Stream, e.Time, encode(e.Data))
		if err != nil {
			return nil, err
		}
	}
	return events, nil
}

func scanEvent(e *run.Event) []any {
	return []any{&e.Seq, &e.Stream, millis{&e.Time}, document{&e.Data, nil}}
}

func (t *tx) lastEvents(n int64, count int) ([]run.Event, error) {
	events, err := all(t, scanEvent, `SELECT seq, stream, created_at, data FROM events WHERE run = ? ORDER BY seq DESC LIMIT ?`, n, count)
	slices.Reverse(events)
	return events, err
}

// Events returns up to limit of a run's events that follow the one numbered after.
func (s *Store) Events(ctx context.Context, runID string, after int64, limit int) ([]run.Event, error) {
	return all(s.reader(ctx), scanEvent,
		`SELECT seq, stream, created_at, data FROM events WHERE run = (SELECT n FROM runs WHERE id = ?) AND seq > ? ORDER BY seq LIMIT ?`,
		runID, after, limit)
}
