package signal

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"

	"reins/internal/core/run"
	"reins/internal/ingress/channel"
)

const (
	peopleNote = "people"
	// maxPeople bounds the note. Anybody beyond it goes by what each message says.
	maxPeople = 5000
)

// people has, by UUID, the id that each person goes by: the number, or the UUID
// for one who first wrote without. People can hide or show their number at any
// time, and their session must not change with that.
type people map[string]string

func loadPeople(ctx context.Context, notes channel.StateStore) (people, error) {
	p := people{}
	note, err := notes.Get(ctx, peopleNote)
	if err != nil || note == "" {
		return p, err
	}
	return p, json.Unmarshal([]byte(note), &p)
}

// identify returns the person who has a number, a UUID or both. It keeps their
// id if they have a session of their own, which hangs on it.
func (p people) identify(ctx context.Context, notes channel.StateStore, number, uuid string, keep bool) (who channel.Person, err error) {
	was := p[uuid]
	who.ID = cmp.Or(number, was, uuid)
	if was == uuid && uuid != "" {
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
	// A number that has changed hands no longer stands for its last holder.
	before := len(p)
	maps.DeleteFunc(p, func(other, id string) bool { return id == number && other != uuid })
	changed := len(p) != before
	if was != who.ID && (was != "" || keep && len(p) < maxPeople) {
		p[uuid], changed = who.ID, true
	}
	if changed {
		err = notes.Set(ctx, peopleNote, string(run.JSON(p)))
	}
	return who, err
}
