package telegram

import (
	"context"
	"encoding/json"

	"reins/internal/core/run"
	"reins/internal/ingress/channel"
)

// upgrades has, by a supergroup's id, the id that it had as a plain group.
// Telegram upgrades a group unasked, when its settings change.
type upgrades map[int64]int64

const (
	upgradesNote = "upgrades"
	// maxUpgrades bounds the note, since anybody can add a bot to a group.
	maxUpgrades = 1000
)

func (u *upgrades) load(ctx context.Context, notes channel.StateStore) error {
	*u = upgrades{}
	note, err := notes.Get(ctx, upgradesNote)
	if err != nil || note == "" {
		return err
	}
	return json.Unmarshal([]byte(note), u)
}

func (u upgrades) add(ctx context.Context, notes channel.StateStore, from, to int64) error {
	if u[to] != 0 || len(u) >= maxUpgrades {
		return nil
	}
	u[to] = from
	return notes.Set(ctx, upgradesNote, string(run.JSON(u)))
}

// ids returns a group's ids. The earliest is first, so that its session goes on.
func (u upgrades) ids(group int64) []string {
	if was := u[group]; was != 0 {
		return []string{decimal(was), decimal(group)}
	}
	return []string{decimal(group)}
}
