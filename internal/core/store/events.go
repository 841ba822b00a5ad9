package store

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"reins/internal/core/run"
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
	return []any{&e.Seq, &e.Stream, millis{&e.Time}, jsonColumn{&e.Data, nil}}
}

func (t *tx) lastEvents(n int64, count int) ([]run.Event, error) {
	events, err := all(t, scanEvent, `SELECT seq, stream, created_at, data FROM events WHERE run = ? ORDER BY seq DESC LIMIT ?`, n, count)
	slices.Reverse(events)
	return events, err
}

const selectEvents = `SELECT seq, stream, created_at, data FROM events WHERE run = (SELECT n FROM runs WHERE id = ?) AND seq > ? ORDER BY seq LIMIT ?`

// Events returns up to limit of a run's events that follow the one numbered after.
func (s *Store) Events(ctx context.Context, runID string, after int64, limit int) ([]run.Event, error) {
	return all(s.reader(ctx), scanEvent, selectEvents, runID, after, limit)
}

// EventChunk is Events for a listener that may stall while it holds the result. It stops at 32 KiB.
func (s *Store) EventChunk(ctx context.Context, runID string, after int64, limit int) (events []run.Event, more bool, err error) {
	size := 0
	err = each(s.reader(ctx), scanEvent, func(e run.Event) bool {
		events, size = append(events, e), size+len(e.Data)
		more = size >= 32<<10 || len(events) == limit
		return !more
	}, selectEvents, runID, after, limit)
	return events, more, err
}

// EventRange is a run's events with numbers from After+1 to Through.
type EventRange struct {
	RunID          string
	After, Through int64
}

func (s EventRange) String() string { return fmt.Sprintf("%d %d %s", s.After, s.Through, s.RunID) }

// ParseEventRange reads what String wrote.
func ParseEventRange(text string) (s EventRange) {
	if parts := strings.SplitN(text, " ", 3); len(parts) == 3 {
		s.After, _ = strconv.ParseInt(parts[0], 10, 64)
		s.Through, _ = strconv.ParseInt(parts[1], 10, 64)
		s.RunID = parts[2]
	}
	return s
}
