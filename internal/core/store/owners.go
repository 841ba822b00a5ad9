package store

import (
	"context"
	"encoding/json"
	"slices"

	"reins/internal/core/run"
	"reins/internal/core/session"
)

// SetOwners records a channel's owners. If somebody is no longer an owner, it clears each main
// session's last route on that channel, because the route may lead to that person.
func (s *Store) SetOwners(ctx context.Context, channel session.Channel, owners []string) error {
	name := "owners/" + string(channel)
	now := string(run.JSON(owners))
	noted, err := fact(s.reader(ctx), name)
	if noted == now || err != nil {
		return err
	}
	var before []string
	_ = json.Unmarshal([]byte(noted), &before) // at first there is nothing
	var mains, locks []string
	if slices.ContainsFunc(before, func(id string) bool { return !slices.Contains(owners, id) }) {
		mains, err = all(s.reader(ctx), scalar[string], `SELECT key FROM sessions WHERE key = 'agent:' || agent || ':main'`)
		if err != nil {
			return err
		}
	}
	for _, key := range mains {
		locks = append(locks, sessionLock(key))
	}
	return s.write(ctx, alone(locks...), func(tx *tx) error {
		for _, key := range mains {
			main, err := sessionByKey(tx, key)
			if err != nil {
				return err
			}
			if main.Last.Channel == channel {
				main.Last = session.LastRoute{}
				tx.putSession(main)
			}
		}
		tx.exec(setFact, name, now)
		return nil
	})
}
