package store

import (
	"context"
	"encoding/json"
	"slices"

	"reins/internal/core/run"
	"reins/internal/core/session"
)

// NoteOwners records who a channel's owners are. If somebody has ceased to be one, no main
// session's last route leads to that channel any more, since it may be to them.
func (s *Store) NoteOwners(ctx context.Context, channel session.Channel, owners []string) error {
	name, now := "owners/"+string(channel), string(run.JSON(owners))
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
