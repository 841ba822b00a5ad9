package telegram

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-telegram/bot/models"

	"reins/internal/base/wake"
	"reins/internal/ingress/channel"
)

const (
	// pollSeconds is how long Telegram keeps a poll open while it has no updates.
	pollSeconds = 50
	// minPollInterval prevents a busy loop against a server that answers empty polls immediately.
	minPollInterval = 250 * time.Millisecond
)

// pollRequest is a getUpdates request. It acknowledges every update before Offset.
type pollRequest struct {
	Offset  int64    `json:"offset,omitempty"`
	Timeout int      `json:"timeout"`
	Kinds   []string `json:"allowed_updates"`
}

func (a *adapter) getMe(ctx context.Context) (me models.User, err error) {
	if err := a.call(ctx, callTimeout, "getMe", struct{}{}, &me); err != nil {
		return me, connectError(err)
	}
	if me.ID == 0 {
		return me, errors.New("the server did not say who the bot is: check channels.telegram.api_url")
	}
	return me, nil
}

// Listen implements channel.Adapter. Telegram keeps unacknowledged updates, so no cursor is stored.
// Each offset is sent only once, because update ids restart at random after a week without updates.
func (a *adapter) Listen(ctx context.Context, in channel.Inbox) error {
	me, err := a.getMe(ctx)
	if err != nil {
		return err
	}
	l := listener{adapter: a, in: in, me: me, upgrades: upgrades{}}
	if err := channel.LoadJSON(ctx, a.state, upgradesKey, &l.upgrades); err != nil {
		return err
	}
	// The first poll does not wait, so that "connected" means that polling works.
	for p := (pollRequest{Kinds: []string{"message", "callback_query"}}); ; p.Timeout = pollSeconds {
		var updates []json.RawMessage
		began := time.Now()
		previousOffset := p.Offset
		if err := a.call(ctx, time.Duration(p.Timeout)*time.Second+callTimeout, "getUpdates", p, &updates); err != nil {
			return connectError(err)
		}
		if p.Timeout == 0 {
			in.Connected(channel.Account{ID: formatID(l.me.ID), Name: "@" + l.me.Username})
		}
		p.Offset = 0
		for _, raw := range updates {
			id, err := l.handleEvent(ctx, raw)
			if err != nil {
				return err
			}
			if id > 0 {
				p.Offset = max(p.Offset, id+1)
			}
		}
		if p.Timeout > 0 && (p.Offset == 0 || p.Offset == previousOffset) {
			_ = wake.Sleep(ctx, minPollInterval-time.Since(began), nil) // if ctx ended, the next poll fails
		}
	}
}

// connectError adds advice for the operator to a connection error.
func connectError(err error) error {
	switch apiErr := asAPIError(err); {
	case isBadToken(apiErr.code):
		return channel.Refused("%v", err)
	case apiErr.code == http.StatusConflict && strings.Contains(strings.ToLower(apiErr.description), "webhook"):
		return errors.New("the bot has a webhook, so its messages go elsewhere: remove that with the Bot API's deleteWebhook, or use another bot")
	case apiErr.code == http.StatusConflict:
		return errors.New("another program is polling with this token: stop it, or give each a bot of its own")
	case apiErr.code != 0:
		return err
	}
	return fmt.Errorf("cannot reach Telegram: %w: check the network, and channels.telegram.api_url if it is set", err)
}

// listener is the state of one call of Listen.
type listener struct {
	*adapter
	in       channel.Inbox
	me       models.User
	upgrades upgrades
}

// handleEvent passes one update to the inbox, and returns its id, or 0 if it has none.
func (l *listener) handleEvent(ctx context.Context, raw json.RawMessage) (int64, error) {
	// The id is decoded separately, so that even a malformed update can be acknowledged.
	var head struct {
		ID int64 `json:"update_id"`
	}
	if json.Unmarshal(raw, &head) != nil || head.ID <= 0 {
		l.in.Ignore(channel.Malformed, formatID(head.ID))
		return head.ID, nil
	}
	id := formatID(head.ID)
	return head.ID, channel.IgnoreOnPanic(l.in, id, func() error { return l.receiveUpdate(ctx, id, raw) })
}

func (l *listener) receiveUpdate(ctx context.Context, id string, raw json.RawMessage) error {
	var u models.Update
	switch {
	case json.Unmarshal(raw, &u) != nil:
		l.in.Ignore(channel.Malformed, id)
	case u.Message != nil:
		return l.receive(ctx, u.Message)
	case u.CallbackQuery != nil:
		return l.receivePress(ctx, u.CallbackQuery)
	default:
		l.in.Ignore(channel.Unsupported, id)
	}
	return nil
}

func (l *listener) receive(ctx context.Context, src *models.Message) error {
	switch {
	case src.Chat.ID == 0 || src.From == nil || src.From.ID == 0:
		l.in.Ignore(channel.Malformed, formatID(src.Chat.ID))
		return nil
	case src.MigrateToChatID != 0:
		return l.upgrades.add(ctx, l.state, src.Chat.ID, src.MigrateToChatID)
	case src.MigrateFromChatID != 0:
		return l.upgrades.add(ctx, l.state, src.MigrateFromChatID, src.Chat.ID)
	}
	m := l.translate(src)
	if m.Text == "" && len(m.Files) == 0 && src.Text == "" { // such as somebody joining
		l.in.Ignore(channel.Unsupported, m.Chat.To)
		return nil
	}
	return l.in.Receive(ctx, m)
}

func (l *listener) receivePress(ctx context.Context, q *models.CallbackQuery) error {
	on := q.Message.Message
	if old := q.Message.InaccessibleMessage; old != nil {
		on = &models.Message{Chat: old.Chat}
	}
	if on == nil || on.Chat.ID == 0 || q.From.ID == 0 || q.ID == "" {
		l.in.Ignore(channel.Malformed, formatID(q.From.ID))
		return nil
	}
	m := l.translateHeader(on, q.From)
	m.ID = "press:" + q.ID
	m.Text = q.Data
	m.Addressed = true
	if err := l.in.Receive(ctx, m); err != nil {
		return err
	}
	// This call only stops the button's spinner. Telegram refuses it for an old press.
	_ = l.call(ctx, 5*time.Second, "answerCallbackQuery", struct {
		ID string `json:"callback_query_id"`
	}{q.ID}, nil)
	return nil
}

func formatID(id int64) string { return strconv.FormatInt(id, 10) }
