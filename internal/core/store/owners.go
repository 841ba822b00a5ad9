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
	return s.write(ctx, func(tx *tx) error {
		if slices.ContainsFunc(before, func(id string) bool { return !slices.Contains(owners, id) }) {
			if err := tx.forgetRoutes(channel); err != nil {
				return err
			}
		}
		return tx.setFact(name, now)
	})
}

func (t *tx) forgetRoutes(channel session.Channel) error {
	keys, err := all(t, scalar[string], `SELECT key FROM sessions WHERE key = 'agent:' || agent || ':main'`)
	for _, key := range keys {
		var main run.Session
		if err == nil {
			main, err = sessionByKey(t, key)
		}
		if err == nil && main.Last.Channel == channel {
			main.Last = session.LastRoute{}
			err = t.putSession(main)
		}
	}
	return err
}
