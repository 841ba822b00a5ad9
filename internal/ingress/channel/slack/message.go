package slack

import (
	"cmp"
	"context"
	"time"

	"github.com/slack-go/slack"

	"reins/internal/base/cache"
	"reins/internal/core/run"
	"reins/internal/ingress/channel"
)

const (
	// callTimeout bounds what can be done without: a status, an acknowledgement, or
	// all the look-ups for one message.
	callTimeout = 5 * time.Second
	// maxNames is how many people's names are looked up for one message.
	maxNames = 8
	slackbot = "USLACKBOT"
)

// translator makes Messages of events, for as long as one connection lasts.
type translator struct {
	*adapter
	self  slack.AuthTestResponse
	names cache.Cache[string, string]
}

// outline makes as much of a Message as says whose it is and where it belongs.
func (t *translator) outline(e event) channel.Message {
	m := channel.Message{
		ID: e.id, Time: e.time(), Chat: channel.Address{To: toChannel + e.Channel},
		From:      channel.Person{ID: cmp.Or(e.User, e.BotID)},
		Own:       e.User == t.self.UserID || e.BotID != "" && e.BotID == t.self.BotID,
		Bot:       e.BotID != "" || e.User == slackbot,
		Addressed: e.Type != typeMessage || mentions(e.Text, t.self.UserID) || e.inThread() && e.ParentUser == t.self.UserID,
		Follows:   e.inThread(),
	}
	if e.inThread() || !e.direct() { // in a channel, every message begins a thread
		m.Chat.Thread = cmp.Or(e.ThreadTS, e.TS)
	}
	if !e.direct() {
		m.Groups = []string{e.Channel}
		if t.self.TeamID != "" {
			m.Groups = append(m.Groups, t.self.TeamID)
		}
	} else if !m.Own && !m.Bot {
		m.Chat.To = toUser + e.User
	}
	return m
}

// message makes the whole Message, and asks Slack for what the event leaves out.
func (t *translator) message(ctx context.Context, e event) channel.Message {
	m := t.outline(e)
	if m.Own || m.Bot || !e.direct() && !m.Addressed && !m.Follows {
		return m // nobody will read it
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if e.direct() {
		t.directs.Set(e.User, e.Channel)
	}
	// An app_mention does not always list the files that its twin does, and it may come first.
	if e.Type == typeMention && len(e.Files) == 0 {
		for _, f := range t.lookUp(ctx, e.Channel, e.TS).Files {
			e.Files = append(e.Files, fileOf(f))
		}
	}
	for _, f := range e.Files {
		m.Files = append(m.Files, t.attachment(f))
	}
	quoted := e.shared()
	if quoted == "" && e.Type != typePress && e.inThread() && (m.Addressed || e.direct()) {
		quoted = t.lookUp(ctx, e.Channel, e.ThreadTS).Text
	}
	nameOf := t.namer(ctx)
	m.From.Name = nameOf(e.User)
	m.Text, m.Quoted = plain(e.Text, t.self.UserID, nameOf), plain(quoted, t.self.UserID, nameOf)
	if m.Text == "" && e.shared() != "" {
		m.Text = "[forwards a message]"
	}
	return m
}

// lookUp returns a message, or an empty one if it cannot be had.
func (t *translator) lookUp(ctx context.Context, conversation, ts string) slack.Message {
	found, _, _, err := t.api.GetConversationRepliesContext(ctx, &slack.GetConversationRepliesParameters{
		ChannelID: conversation, Timestamp: ts, Oldest: ts, Latest: ts, Inclusive: true, Limit: 2,
	})
	if err != nil {
		t.log.Debug("a message could not be looked up", "err", classify(err))
	}
	for _, m := range found {
		if m.Timestamp == ts {
			return m
		}
	}
	return slack.Message{}
}

// namer returns a function that gives people's names, or "", for one message.
func (t *translator) namer(ctx context.Context) func(id string) string {
	asked := 0
	return func(id string) string {
		if name, known := t.names.Get(id); known || asked == maxNames || !userID.MatchString(id) {
			return name
		}
		asked++
		user, err := t.api.GetUserInfoContext(ctx, id)
		if err != nil {
			t.log.Debug("a name could not be looked up", "err", classify(err))
			return ""
		}
		name := run.Head(cmp.Or(user.Profile.DisplayName, user.RealName, user.Name), 80)
		t.names.Set(id, name)
		return name
	}
}
