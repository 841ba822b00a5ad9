package imessage

import (
	"context"
	"encoding/json"
	"time"

	"reins/internal/core/run"
	"reins/internal/ingress/channel/stdio"
)

const (
	cursorNote = "cursor"
	// beforeAll is the row before the first. To imsg, 0 means after the last.
	beforeAll = -1
)

// cursor is how far the database of Messages has been read.
type cursor struct {
	Row int64 `json:"row"`
	// Newest is the time of the latest message up to Row.
	Newest time.Time `json:"newest"`
	// Floor keeps out history, which iCloud may add as new rows at any time.
	Floor time.Time `json:"floor"`
}

func (c *cursor) advance(r row) {
	c.Row = max(c.Row, r.ID)
	if r.CreatedAt.After(c.Newest) && r.CreatedAt.Before(time.Now()) {
		c.Newest = r.CreatedAt
	}
}

// resume returns the stored cursor. The first time, that is the database's end.
func (a *adapter) resume(ctx context.Context, p *stdio.Process) (c cursor, err error) {
	last, err := lastRow(ctx, p)
	if err != nil {
		return c, err
	}
	note, err := a.notes.Get(ctx, cursorNote)
	switch {
	case err != nil:
		return c, err
	case json.Unmarshal([]byte(note), &c) != nil:
		floor := time.Now().Add(-time.Minute) // a message under way is stamped by its sender
		c = cursor{Row: beforeAll, Newest: floor, Floor: floor}
		c.advance(last)
	case last.ID < c.Row && last.CreatedAt.After(c.Newest) && last.CreatedAt.Before(time.Now()):
		// The database was made anew, and would take long to reach the old row.
		c.Row = last.ID - 1
		c.Floor = c.Newest
		if c.Row == 0 {
			c.Row = beforeAll
		}
	default:
		return c, nil
	}
	return c, a.save(ctx, c)
}

func (a *adapter) save(ctx context.Context, c cursor) error {
	return a.notes.Set(context.WithoutCancel(ctx), cursorNote, string(run.JSON(c)))
}

// lastRow returns the latest message of the latest chat, or else beforeAll.
func lastRow(ctx context.Context, p *stdio.Process) (row, error) {
	var list struct {
		Chats []struct {
			ID int64 `json:"id"`
		} `json:"chats"`
	}
	if err := call(ctx, p, "chats.list", query{Limit: 1}, &list); err != nil || len(list.Chats) == 0 {
		return row{ID: beforeAll}, err
	}
	rows, err := history(ctx, p, list.Chats[0].ID, 1)
	if len(rows) == 0 {
		return row{ID: beforeAll}, err
	}
	return rows[0], nil
}

type query struct {
	ChatID int64 `json:"chat_id,omitempty"`
	Limit  int   `json:"limit"`
}

// history returns a chat's latest messages, less any that are malformed.
func history(ctx context.Context, p *stdio.Process, chatID int64, limit int) (rows []row, err error) {
	var list struct {
		Messages []json.RawMessage `json:"messages"`
	}
	err = call(ctx, p, "messages.history", query{chatID, limit}, &list)
	for _, message := range list.Messages {
		if r := (row{}); json.Unmarshal(message, &r) == nil && r.ID > 0 {
			rows = append(rows, r)
		}
	}
	return rows, err
}
