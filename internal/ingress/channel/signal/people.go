package signal

import (
	"cmp"
	"context"
	"maps"

	"reins/internal/core/run"
	"reins/internal/ingress/channel"
)

const (
	peopleKey = "people"
	// maxPeople limits the stored map. Further people are identified by whatever each message
	// carries.
	maxPeople = 5000
)

// personIDs maps each person's UUID to the id that the gateway uses for them: their number, or the
// UUID if their first message had no number. People can hide or show their number at any time, and
// that must not change their session.
type personIDs map[string]string

func loadPersonIDs(ctx context.Context, state channel.StateStore) (personIDs, error) {
	p := personIDs{}
	err := channel.LoadJSON(ctx, state, peopleKey, &p)
	return p, err
}

// identify returns the person with a number, a UUID or both. If remember is set, it stores a new
// person's id. Direct messages need that, because their session key contains the id.
func (p personIDs) identify(ctx context.Context, state channel.StateStore, number, uuid string, remember bool) (who channel.Person, err error) {
	knownID := p[uuid]
	who.ID = cmp.Or(number, knownID, uuid)
	if knownID == uuid && uuid != "" {
		who.ID = uuid
	}
	for _, id := range []string{number, uuid} {
		if id != "" && id != who.ID {
			who.Aliases = append(who.Aliases, id)
		}
	}
	if uuid == "" {
		return who, nil
	}
	// A number that has moved to another account no longer identifies its previous owner.
	before := len(p)
	maps.DeleteFunc(p, func(other, id string) bool { return id == number && other != uuid })
	changed := len(p) != before
	if knownID != who.ID && (knownID != "" || remember && len(p) < maxPeople) {
		p[uuid] = who.ID
		changed = true
	}
	if changed {
		err = state.Set(ctx, peopleKey, string(run.JSON(p)))
	}
	return who, err
}
