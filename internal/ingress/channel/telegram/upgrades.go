package telegram

import (
	"context"

	"reins/internal/core/run"
	"reins/internal/ingress/channel"
)

// upgrades maps a supergroup's id to the id that it had as a plain group. Telegram upgrades a group
// automatically when certain of its settings change.
type upgrades map[int64]int64

const (
	upgradesKey = "upgrades"
	// maxUpgrades limits the stored map, since anybody can add a bot to a group.
	maxUpgrades = 1000
)

func (u upgrades) add(ctx context.Context, state channel.StateStore, from, to int64) error {
	if u[to] != 0 || len(u) >= maxUpgrades {
		return nil
	}
	u[to] = from
	return state.Set(ctx, upgradesKey, string(run.JSON(u)))
}

// ids returns a group's ids, oldest first, so that its session survives an upgrade.
func (u upgrades) ids(group int64) []string {
	if oldID := u[group]; oldID != 0 {
		return []string{formatID(oldID), formatID(group)}
	}
	return []string{formatID(group)}
}
