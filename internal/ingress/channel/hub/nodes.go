package hub

import (
	"context"
	"encoding/json"

	"reins/internal/core/run"
)

// In a cluster only the leader is connected. The other nodes write letters, and know
// how a channel stands from a note that the leader keeps.
const statusNote = "status"

// sharedStatus is the part of a Status that is stored.
type sharedStatus struct {
	State       State  `json:"state"`
	Error       string `json:"error,omitempty"`
	AccountID   string `json:"account_id,omitempty"`
	AccountName string `json:"account_name,omitempty"`
}

func (l *link) shareStatus(ctx context.Context) {
	for {
		_ = l.hub.persist(ctx, func() error {
			s := l.snapshot()
			return l.hub.store.ShareChannelStatus(ctx, l.name, statusNote, string(run.JSON(sharedStatus{s.State, s.Error, s.Account.ID, s.Account.Name})))
		})
		select {
		case <-ctx.Done():
			return
		case <-l.restated:
		}
	}
}

func (h *Hub) hearOfStatuses(ctx context.Context, _ string) error {
	h.changing.Lock()
	defer h.changing.Unlock()
	if h.leading {
		return nil
	}
	return h.loadStatuses(ctx)
}

func (h *Hub) loadStatuses(ctx context.Context) error {
	for name := range h.setup.Load().Configs {
		note, err := h.store.ChannelNote(ctx, name, statusNote)
		if err != nil {
			return err
		}
		var s sharedStatus
		if l := h.at(name); json.Unmarshal([]byte(note), &s) == nil {
			l.mu.Lock()
			l.status.State, l.status.Error, l.status.Account.ID, l.status.Account.Name = s.State, s.Error, s.AccountID, s.AccountName
			l.mu.Unlock()
		}
	}
	return nil
}

func (h *Hub) hearOfLetters(_ context.Context, channel string) error {
	for name, l := range h.setup.Load().links {
		if channel == "" || channel == string(name) {
			l.wake()
		}
	}
	h.lettersChanged()
	return nil
}
