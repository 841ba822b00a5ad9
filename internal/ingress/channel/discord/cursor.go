package discord

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"

	"reins/internal/ingress/channel"
)

const (
	cursorNote = "gateway"
	// maxChats is how many of the latest direct chats can be caught up on.
	maxChats = 50
)

// cursor is how far the bot has read. It is kept as a note.
type cursor struct {
	ready
	// Login is a digest of the address and the token that the session belongs to.
	Login string `json:"login"`
	// Seq is the last event that has been dealt with.
	Seq int64 `json:"seq"`
	// Chats are the latest direct chats, the newest last.
	Chats []chat `json:"chats"`
	// Behind says that the session is new, and Chats may have messages from before it.
	Behind bool `json:"behind"`

	notes channel.StateStore
	saved string
	// kept is the Seq that a restart would resume from. Heartbeats claim no more,
	// since Discord need not hold an event that a client says it has.
	kept atomic.Int64
}

type chat struct {
	Channel string `json:"channel"`
	Last    string `json:"last"` // message
}

func (a *adapter) loadCursor(ctx context.Context) (*cursor, error) {
	note, err := a.env.State.Get(ctx, cursorNote)
	if err != nil {
		return nil, fmt.Errorf("the saved session could not be read: %w", err)
	}
	c := &cursor{notes: a.env.State, saved: note}
	sum := sha256.Sum256([]byte(a.api.base + " " + a.api.token))
	if login := hex.EncodeToString(sum[:8]); json.Unmarshal([]byte(note), c) != nil || c.Login != login {
		c.Login, c.Session = login, ""
	}
	c.kept.Store(c.Seq)
	return c, nil
}

// save writes only if there is news.
func (c *cursor) save(ctx context.Context) error {
	note, err := json.Marshal(c)
	if err == nil && string(note) != c.saved {
		err = c.notes.Set(ctx, cursorNote, string(note))
	}
	if err != nil {
		return fmt.Errorf("the session could not be saved: %w", err)
	}
	c.saved = string(note)
	c.kept.Store(c.Seq)
	return nil
}

// begin starts a new session.
func (c *cursor) begin(r ready, seq int64) {
	if r.Bot.ID != c.Bot.ID {
		c.Chats = nil
	}
	c.ready, c.Seq, c.Behind = r, seq, len(c.Chats) > 0
}

// heard notes a direct message.
func (c *cursor) heard(channelID, messageID string) {
	if i := slices.IndexFunc(c.Chats, func(other chat) bool { return other.Channel == channelID }); i >= 0 {
		messageID = slices.MaxFunc([]string{messageID, c.Chats[i].Last}, compareIDs)
		c.Chats = slices.Delete(c.Chats, i, i+1)
	}
	c.Chats = append(c.Chats[max(0, len(c.Chats)+1-maxChats):], chat{channelID, messageID})
}
