package hub

import (
	"context"
	"encoding/json"

	"reins/internal/core/run"
	"reins/internal/ingress/channel"
)

// statusKey names the stored status of a channel. In a cluster only the leader connects to chat
// services. The other nodes write to the outbox, and read each channel's status from the store.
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
			shared := sharedStatus{s.State, s.Error, s.Account.ID, s.Account.Name}
			return c.hub.store.ShareChannelStatus(ctx, c.name, statusKey, string(run.JSON(shared)))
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
		c := h.channelNamed(name)
		stored, err := c.state.Get(ctx, statusKey)
		if err != nil {
			return err
		}
		var s sharedStatus
		if json.Unmarshal([]byte(stored), &s) == nil {
			c.mu.Lock()
			c.status.State = s.State
			c.status.Error = s.Error
			c.status.Account = channel.Account{ID: s.AccountID, Name: s.AccountName}
			c.mu.Unlock()
		}
	}
	return nil
}

func (h *Hub) onOutboxChanged(_ context.Context, changed string) error {
	for name, c := range h.current.Load().channels {
		if changed == "" || changed == string(name) {
			c.wakeOutbox()
		}
	}
	h.notifyOutboxSaved()
	return nil
}
