package hub

import (
	"context"
	"maps"
	"time"

	"reins/internal/core/run"
	"reins/internal/core/session"
	"reins/internal/ingress/channel"
)

// State is how a channel stands.
type State string

// The states.
const (
	Off          State = "off"     // not configured
	Stopped      State = "stopped" // the gateway lives for one command
	Connecting   State = "connecting"
	Connected    State = "connected"
	Disconnected State = "disconnected" // and trying again
	Unlinked     State = "unlinked"
)

// Status describes a channel. Its times and counts begin at the gateway's start,
// but for those of the outbox.
type Status struct {
	Name     session.Channel
	Label    string
	State    State
	Error    string
	Since    time.Time
	Account  channel.Account
	Agent    string
	Linkable bool

	LastIn, LastOut time.Time
	Ignored         map[string]Ignored // by reason

	Pending, Failed, Unknown int
}

// Ignored counts the messages that were ignored for one reason.
type Ignored struct {
	Count int
	Last  string // an id from the latest
}

// Statuses describes every channel.
func (h *Hub) Statuses(ctx context.Context) ([]Status, error) {
	var all []Status
	for _, name := range session.Deliverable {
		s := h.at(name).snapshot()
		for state, count := range map[session.DeliveryState]*int{session.DeliveryPending: &s.Pending, session.DeliveryFailed: &s.Failed, session.DeliveryUnknown: &s.Unknown} {
			var err error
			*count, err = h.store.CountOutboxMessages(ctx, name, state)
			if err != nil {
				return nil, err
			}
		}
		all = append(all, s)
	}
	return all, nil
}

// Any reports whether some channel is on.
func (h *Hub) Any() bool { return len(h.setup.Load().Configs) > 0 }

// Configured describes the channels that are on, less the counts of the outbox.
func (h *Hub) Configured() []Status {
	var on []Status
	for _, name := range session.Deliverable {
		if l := h.at(name); l.adapter != nil {
			on = append(on, l.snapshot())
		}
	}
	return on
}

func (l *link) snapshot() Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.status
	s.Ignored = maps.Clone(s.Ignored)
	return s
}

// stamp sets one of the status's times to now.
func (l *link) stamp(t *time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	*t = run.Now()
}

// Ignore implements channel.Inbox.
func (l *link) Ignore(reason, about string) {
	about = run.OneLine(about, 200)
	l.log.Debug("ignored a message", "reason", reason, "about", about)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.status.Ignored[reason] = Ignored{Count: l.status.Ignored[reason].Count + 1, Last: about}
}
