package engine

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"time"

	"reins/internal/core/run"
	"reins/internal/core/store"
)

// cursor records how much of another node's run has been published on this node.
type cursor struct {
	seq  int64
	live *LiveText
}

// watchOtherNodes makes the engine react to other nodes' events and ready runs.
func (e *Engine) watchOtherNodes() {
	e.store.Watch(store.ChangedEvents, e.onRemoteEvents)
	e.store.Watch(store.ChangedQueue, func(ctx context.Context, _ string) error {
		ready, err := e.store.AnyReady(ctx)
		if ready {
			e.Wake()
		}
		return err
	})
}

// SetOpenRuns corrects the number of runs that have not ended, which other nodes change too.
func (e *Engine) SetOpenRuns(open int) { e.open.Store(int64(open)) }

// onRemoteEvents publishes the events that another node has stored. An empty range means that
// notifications were lost, so every followed run is read again.
func (e *Engine) onRemoteEvents(ctx context.Context, span string) error {
	if span != "" {
		return e.replayRemote(ctx, store.ParseEventRange(span))
	}
	var failure error
	for _, id := range e.broker.followed() {
		failure = errors.Join(failure, e.replayRemote(ctx, store.EventRange{RunID: id, After: -1, Through: math.MaxInt64}))
	}
	return failure
}

func (e *Engine) replayRemote(ctx context.Context, span store.EventRange) error {
	at, wanted := e.broker.cursorFor(span)
	if !wanted {
		return nil
	}
	for at.seq < span.Through {
		events, err := e.store.Events(ctx, span.RunID, at.seq, int(min(eventPage, span.Through-at.seq)))
		if err != nil || len(events) == 0 {
			return err
		}
		r, err := e.store.Run(ctx, span.RunID) // read after the events, so that it is final if they include the end
		if errors.Is(err, store.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		for _, event := range events {
			if event.Stream == run.StreamAssistant {
				at.live = at.live.with(event)
			}
			at.seq = event.Seq
			u := updateOf(r, event)
			e.broker.publishRemote(u, at)
			if u.Last {
				return nil
			}
		}
	}
	return nil
}

// with appends a stored piece of text to the live message. It returns nil if the message's start
// was missed.
func (l *LiveText) with(piece run.Event) *LiveText {
	var text run.Text
	_ = json.Unmarshal(piece.Data, &text)
	if text.Start {
		l = &LiveText{Message: -int(piece.Seq)} // negative, so that it differs from every number that a local worker uses
	} else if l == nil {
		return nil
	}
	return &LiveText{Message: l.Message, Text: l.Text + text.Delta, Stored: len(l.Text), After: piece.Seq - 1}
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

// cursorFor returns where to continue publishing a run's events. wanted is false if nobody listens.
func (b *broker) cursorFor(span store.EventRange) (at cursor, wanted bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.topics[""])+len(b.topics[span.RunID]) == 0 {
		delete(b.remoteRuns, span.RunID)
		return at, false
	}
	at, known := b.remoteRuns[span.RunID]
	if !known {
		at.seq = max(0, span.After)
	}
	return at, true
}

// publishRemote publishes an update, unless a local worker has already published it.
func (b *broker) publishRemote(u *Update, at cursor) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.remoteRuns[u.Run.ID].seq >= at.seq {
		return
	}
	if u.Event.Stream == run.StreamAssistant && at.live != nil {
		b.deliver(&Update{Run: u.Run, Live: at.live})
	}
	b.remoteRuns[u.Run.ID] = at
	b.deliver(u)
}
