package discord

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/bwmarrin/discordgo"

	"reins/internal/core/run"
	"reins/internal/ingress/channel"
)

const (
	cursorKey = "gateway"
	// maxChats is how many recent direct chats catchUp covers.
	maxChats = 50
)

// cursor records how far the bot has read. It is kept in the state store.
type cursor struct {
	ready
	// Login is a hash of the API URL and the token that the session belongs to.
	Login string `json:"login"`
	// Seq is the sequence number of the last event that was handled.
	Seq int64 `json:"seq"`
	// Chats are the latest direct chats, the newest last.
	Chats []directChat `json:"chats"`
	// Behind means that the session is new, and that Chats may have unread messages from before it.
	Behind bool `json:"behind"`

	state channel.StateStore
	saved string
	// savedSeq is the Seq that a restart would resume from. Heartbeats acknowledge no more than
	// this, because Discord may discard acknowledged events.
	savedSeq atomic.Int64
}

type directChat struct {
	Channel string `json:"channel"`
	Last    string `json:"last"` // the id of the latest message
}

func (a *adapter) loadCursor(ctx context.Context) (*cursor, error) {
	stored, err := a.state.Get(ctx, cursorKey)
	if err != nil {
		return nil, fmt.Errorf("the saved session could not be read: %w", err)
	}
	c := &cursor{state: a.state, saved: stored}
	sum := sha256.Sum256([]byte(a.api.baseURL + " " + a.api.token))
	login := hex.EncodeToString(sum[:8])
	if json.Unmarshal([]byte(stored), c) != nil || c.Login != login {
		c.Login = login
		c.Session = ""
	}
	c.savedSeq.Store(c.Seq)
	return c, nil
}

// save stores the cursor if it has changed.
func (c *cursor) save(ctx context.Context) error {
	if encoded := string(run.JSON(c)); encoded != c.saved {
		if err := c.state.Set(ctx, cursorKey, encoded); err != nil {
			return fmt.Errorf("the session could not be saved: %w", err)
		}
		c.saved = encoded
	}
	c.savedSeq.Store(c.Seq)
	return nil
}

// startSession switches the cursor to a new session.
func (c *cursor) startSession(r ready, seq int64) {
	if r.Bot.ID != c.Bot.ID {
		c.Chats = nil
	}
	c.ready = r
	c.Seq = seq
	c.Behind = len(c.Chats) > 0
}

// recordDirect records a direct message and makes its chat the most recent one.
func (c *cursor) recordDirect(channelID, messageID string) {
	if i := slices.IndexFunc(c.Chats, func(other directChat) bool { return other.Channel == channelID }); i >= 0 {
		messageID = slices.MaxFunc([]string{messageID, c.Chats[i].Last}, compareIDs)
		c.Chats = slices.Delete(c.Chats, i, i+1)
	}
	c.Chats = append(c.Chats[max(0, len(c.Chats)+1-maxChats):], directChat{channelID, messageID})
}

const (
	// maxMissedAge keeps the agent from acting on old requests.
	maxMissedAge = 24 * time.Hour
	epochMillis  = 1420070400000 // Discord's ids count time from here
)

// catchUp fetches the direct messages that arrived between two sessions, up to 100 for each chat.
func (a *adapter) catchUp(ctx context.Context, in channel.Inbox) error {
	oldest := strconv.FormatInt((time.Now().Add(-maxMissedAge).UnixMilli()-epochMillis)<<22, 10)
	for _, c := range slices.Clone(a.cursor.Chats) {
		var page []json.RawMessage
		query := "?limit=100&after=" + slices.MaxFunc([]string{c.Last, oldest}, compareIDs)
		if err := a.api.call(ctx, http.MethodGet, discordgo.EndpointChannelMessages(c.Channel)+query, nil, &page); err != nil {
			if err := a.handleLookupError(ctx, in, c.Channel, err); err != nil {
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
	a.cursor.Behind = false
	a.lookupFailures = 0
	return a.cursor.save(ctx)
}

// compareIDs orders snowflakes by age.
func compareIDs(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }
