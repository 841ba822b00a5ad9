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

// cursor is how much of another node's run this one's listeners have had.
type cursor struct {
	seq  int64
	live *Live
}

// watchOtherNodes has the engine heed what other nodes do.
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

// onRemoteEvents tells listeners of the events that another node has stored, or with no
// span, of all that they may have missed.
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
		r, err := e.store.Run(ctx, span.RunID) // read later, so that it is final if the events say so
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

// with returns the message under way after a stored piece, or nil if its start was missed.
func (l *Live) with(piece run.Event) *Live {
	var text run.Text
	_ = json.Unmarshal(piece.Data, &text)
	if text.Start {
		l = &Live{Message: -int(piece.Seq)} // no worker counts that way
	} else if l == nil {
		return nil
	}
	return &Live{Message: l.Message, Text: l.Text + text.Delta, Stored: len(l.Text), After: piece.Seq - 1}
}

// updateOf pairs an event with its run as that then stood.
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
		r.Outcome = (run.Outcome{})
		r.EndedAt = (time.Time{})
		if step.State == run.Pending {
			r.State = run.WaitingApproval
		}
	}
	return u
}

// expect has a run's end reach those who listen to every run, even if its news is lost.
func (b *broker) expect(id string, expected bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, known := b.remoteRuns[id]; !expected {
		delete(b.remoteRuns, id)
	} else if !known {
		b.remoteRuns[id] = cursor{}
	}
}

// followed lists the runs of which somebody here awaits news.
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

// cursorFor returns where to go on from in a run, if anybody listens to it.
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

// publishRemote publishes an update, unless this node's own worker has passed it meanwhile.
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
