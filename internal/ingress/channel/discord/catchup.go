package discord

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/bwmarrin/discordgo"

	"reins/internal/ingress/channel"
)

const (
	// maxMissedAge keeps the agent from acting on what was asked of it long ago.
	maxMissedAge = 24 * time.Hour
	epochMillis  = 1420070400000
)

// catchUp fetches the direct messages that came between two sessions: up to a
// hundred for each chat.
func (a *adapter) catchUp(ctx context.Context, in channel.Inbox) error {
	oldest := strconv.FormatInt((time.Now().Add(-maxMissedAge).UnixMilli()-epochMillis)<<22, 10)
	for _, c := range slices.Clone(a.cursor.Chats) {
		var page []json.RawMessage
		query := "?limit=100&after=" + slices.MaxFunc([]string{c.Last, oldest}, compareIDs)
		if err := a.api.call(ctx, http.MethodGet, discordgo.EndpointChannelMessages(c.Channel)+query, nil, &page); err != nil {
			err = a.setBack(ctx, in, c.Channel, err)
			if err != nil {
				return err
			}
		}
		var missed []*message
		for _, data := range page {
			if m, ignored := parseMessage(data); m == nil {
				in.Ignore(ignored, c.Channel)
			} else if m.Author.ID != a.cursor.Bot.ID {
				missed = append(missed, m)
			}
		}
		slices.SortFunc(missed, func(m, other *message) int { return compareIDs(m.ID, other.ID) })
		for _, m := range missed {
			if _, err := a.receive(ctx, in, m); err != nil {
				return err
			}
		}
	}
	a.cursor.Behind, a.setbacks = false, 0
	return a.cursor.save(ctx)
}

// compareIDs orders snowflakes by age.
func compareIDs(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }
