package engine

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"reins/internal/base/wake"
	"reins/internal/core/run"
	"reins/internal/core/store"
)

// rangesPerRead bounds the runs that are read, and held in memory, at a time.
const rangesPerRead = 64

// cursor records how much of another node's run has been published on this node.
type cursor struct {
	seq int64
	// live is the run's latest message as published, and stored is how much of that is in events.
	live   *LiveText
	stored int
	// run is kept only between a piece of live text and the next event.
	run *run.Run
}

// watchOtherNodes makes the engine react to other nodes' events and ready runs.
func (e *Engine) watchOtherNodes() {
	e.store.WatchAll(store.ChangedEvents, e.onRemoteChanges)
	e.store.WatchAll(store.ChangedQueue, func(ctx context.Context, _ []string) error {
		ready, err := e.store.AnyReady(ctx)
		if ready {
			e.Wake()
		}
		return err
	})
}

// SetOpenRuns corrects the number of runs that have not ended, which other nodes change too.
func (e *Engine) SetOpenRuns(open int) { e.open.Store(int64(open)) }

// onRemoteChanges publishes the events that other nodes have stored, and then the text that they are
// streaming. An empty key means that notifications were lost, so every followed run is read again.
func (e *Engine) onRemoteChanges(ctx context.Context, keys []string) error {
	ranges := map[string]store.EventRange{}
	add := func(r store.EventRange) {
		if earlier, ok := ranges[r.RunID]; ok {
			r.After = min(r.After, earlier.After)
			r.Through = max(r.Through, earlier.Through)
		}
		ranges[r.RunID] = r
	}
	texts := map[string]sharedText{}
	for _, key := range keys {
		if text, ok := parseSharedText(key); ok {
			texts[text.RunID] = text
		} else if key != "" {
			add(store.ParseEventRange(key))
		} else {
			for _, id := range e.broker.followed() {
				add(store.EventRange{RunID: id, Through: math.MaxInt64})
			}
		}
	}
	err := e.replayRemote(ctx, slices.Collect(maps.Values(ranges)))
	for _, text := range texts {
		err = errors.Join(err, e.publishSharedText(ctx, text))
	}
	// Under load, the changes that arrive during this pause share the next read.
	_ = wake.Sleep(ctx, shareDelay, nil)
	return err
}

// replayRemote publishes the events in some ranges, for the runs that have a listener here.
func (e *Engine) replayRemote(ctx context.Context, ranges []store.EventRange) error {
	for len(ranges) > 0 {
		var reading []store.EventRange
		cursors := map[string]cursor{}
		for ; len(ranges) > 0 && len(reading) < rangesPerRead; ranges = ranges[1:] {
			r := ranges[0]
			if at, wanted := e.broker.cursorFor(r.RunID, r.After); wanted && at.seq < r.Through {
				r.After = at.seq
				cursors[r.RunID] = at
				reading = append(reading, r)
			}
		}
		if len(reading) == 0 {
			return nil
		}
		found, err := e.store.ReadRanges(ctx, reading, eventPage)
		if err != nil {
			return err
		}
		for _, f := range found {
			ended := e.publishRemoteEvents(f, cursors[f.Run.ID])
			if !ended && len(f.Events) == eventPage { // the range may have more
				i := slices.IndexFunc(reading, func(r store.EventRange) bool { return r.RunID == f.Run.ID })
				ranges = append(ranges, reading[i])
			}
		}
	}
	return nil
}

func (e *Engine) publishRemoteEvents(f store.RunEvents, at cursor) (ended bool) {
	for _, event := range f.Events {
		u := updateOf(f.Run, event)
		if event.Stream == run.StreamAssistant {
			at = at.withStored(event)
		}
		at.seq = event.Seq
		at.run = nil
		e.broker.publishRemote(u, at)
		if u.Last {
			return true
		}
	}
	return false
}

// withStored adds a stored piece of text to the cursor's message. If the message's start was missed,
// the cursor has none.
func (at cursor) withStored(piece run.Event) cursor {
	var text run.Text
	_ = json.Unmarshal(piece.Data, &text)
	switch {
	case text.Start:
		at.live = remoteText(piece.Seq-1, piece.Seq-1, "", text.Delta)
	case at.live != nil:
		at.live = remoteText(at.live.since, piece.Seq-1, at.live.Text[:at.stored], text.Delta)
	default:
		return at
	}
	at.stored = len(at.live.Text)
	return at
}

// remoteText makes the LiveText of another node's message. Its number is negative, so that it differs
// from every number that a local worker uses.
func remoteText(since, after int64, stored, rest string) *LiveText {
	return &LiveText{Message: -1 - int(since), Text: stored + rest, Stored: len(stored), After: after, since: since}
}

// updateOf pairs an event with its run's state at the time of the event.
func updateOf(r run.Run, event run.Event) *Update {
	var step struct {
		Phase run.Phase
		State run.ApprovalState
	}
	if event.Stream == run.StreamLifecycle || event.Stream == run.StreamApproval {
		_ = json.Unmarshal(event.Data, &step)
	}
	u := &Update{Run: &r, Event: event, Last: step.Phase == run.PhaseEnd}
	if !u.Last {
		r.State = run.Running
		r.Outcome = run.Outcome{}
		r.EndedAt = time.Time{}
		if step.State == run.Pending {
			r.State = run.WaitingApproval
		}
	}
	return u
}

// expect adds a run to, or removes it from, those that are reread after lost notifications.
// Listeners to all runs then cannot miss its end.
func (b *broker) expect(id string, expected bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !expected {
		delete(b.remoteRuns, id)
	} else if _, known := b.remoteRuns[id]; !known {
		b.remoteRuns[id] = cursor{}
	}
}

// followed lists the runs that some listener on this node is waiting for.
func (b *broker) followed() (ids []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for id := range b.remoteRuns {
		ids = append(ids, id)
	}
	for id := range b.topics {
		if _, listed := b.remoteRuns[id]; !listed && id != "" {
			ids = append(ids, id)
		}
	}
	return ids
}

// cursorFor returns where to continue publishing a run's events, which is after for a run that is new
// here. wanted is false if nobody listens.
func (b *broker) cursorFor(runID string, after int64) (at cursor, wanted bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.topics[""])+len(b.topics[runID]) == 0 {
		delete(b.remoteRuns, runID)
		return at, false
	}
	at, known := b.remoteRuns[runID]
	if !known {
		at.seq = after
	}
	return at, true
}

// publishRemote publishes any new text in a cursor, and then the update's event. It does nothing
// if a local worker has already published that far.
func (b *broker) publishRemote(u *Update, at cursor) {
	b.mu.Lock()
	defer b.mu.Unlock()
	was := b.remoteRuns[u.Run.ID]
	if was.seq > at.seq || was.seq == at.seq && u.Live == nil {
		return
	}
	b.remoteRuns[u.Run.ID] = at
	if at.live != nil && (was.live == nil || was.live.since != at.live.since || len(was.live.Text) < len(at.live.Text)) {
		b.deliver(&Update{Run: u.Run, Live: at.live})
	}
	if u.Live == nil {
		b.deliver(u)
	}
}
