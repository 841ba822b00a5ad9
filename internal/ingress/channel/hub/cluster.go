package hub

import (
	"context"
	"encoding/json"

	"reins/internal/core/run"
)

// In a cluster only the leader is connected. The other nodes write letters, and know
// how a channel stands from a note that the leader keeps.
const statusKey = "status"

// sharedStatus is the part of a Status that is stored.
type sharedStatus struct {
	State       State  `json:"state"`
	Error       string `json:"error,omitempty"`
	AccountID   string `json:"account_id,omitempty"`
	AccountName string `json:"account_name,omitempty"`
}

func (c *managedChannel) publishStatus(ctx context.Context) {
	for {
		_ = c.hub.persist(ctx, func() error {
			s := c.snapshot()
			return c.hub.store.ShareChannelStatus(ctx, c.name, statusKey, string(run.JSON(sharedStatus{s.State, s.Error, s.Account.ID, s.Account.Name})))
		})
		select {
		case <-ctx.Done():
			return
		case <-c.statusChanged:
		}
	}
}

func (h *Hub) onStatusChanged(ctx context.Context, _ string) error {
	h.lifecycleMu.Lock()
	defer h.lifecycleMu.Unlock()
	if h.leading {
		return nil
	}
	return h.loadStatuses(ctx)
}

func (h *Hub) loadStatuses(ctx context.Context) error {
	for name := range h.current.Load().Configs {
		note, err := h.store.ChannelNote(ctx, name, statusKey)
		if err != nil {
			return err
		}
		var s sharedStatus
		if c := h.channelNamed(name); json.Unmarshal([]byte(note), &s) == nil {
			c.mu.Lock()
			c.status.State, c.status.Error, c.status.Account.ID, c.status.Account.Name = s.State, s.Error, s.AccountID, s.AccountName
			c.mu.Unlock()
		}
	}
	return nil
}

func (h *Hub) onOutboxChanged(_ context.Context, channel string) error {
	for name, c := range h.current.Load().channels {
		if channel == "" || channel == string(name) {
			c.wakeOutbox()
		}
	}
	h.notifyOutboxSaved()
	return nil
}
