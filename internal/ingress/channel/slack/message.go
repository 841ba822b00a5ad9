package slack

import (
	"cmp"
	"context"
	"regexp"
	"strings"
	"time"

	"github.com/slack-go/slack"

	"reins/internal/base/cache"
	"reins/internal/core/run"
	"reins/internal/ingress/channel"
)

const (
	// callTimeout limits calls that may fail harmlessly: a status, an acknowledgement, or all the
	// lookups for one message.
	callTimeout = 5 * time.Second
	// maxNameLookups is how many people's names are looked up for one message.
	maxNameLookups = 8
	slackbot       = "USLACKBOT"
)

// translator converts events to Messages. It lasts for one connection.
type translator struct {
	*adapter
	self  slack.AuthTestResponse
	names cache.Cache[string, string]
}

// translateHeader fills in a Message's sender, chat and addressing, which need no API calls.
func (t *translator) translateHeader(e event) channel.Message {
	m := channel.Message{
		ID: e.id, Time: e.time(), Chat: channel.Address{To: channelPrefix + e.Channel},
		From:          channel.Person{ID: cmp.Or(e.User, e.BotID)},
		FromSelf:      e.User == t.self.UserID || e.BotID != "" && e.BotID == t.self.BotID,
		FromBot:       e.BotID != "" || e.User == slackbot,
		Addressed:     e.Type != typeMessage || mentions(e.Text, t.self.UserID) || e.inThread() && e.ParentUser == t.self.UserID,
		FollowsThread: e.inThread(),
	}
	if e.inThread() || !e.isDirect() { // in a channel, the reply always goes in a thread
		m.Chat.Thread = cmp.Or(e.ThreadTS, e.TS)
	}
	if !e.isDirect() {
		m.Groups = []string{e.Channel}
		if t.self.TeamID != "" {
			m.Groups = append(m.Groups, t.self.TeamID)
		}
	} else if !m.FromSelf && !m.FromBot {
		m.Chat.To = userPrefix + e.User
	}
	return m
}

// translate converts an event to a Message, and fetches from Slack what the event leaves out.
func (t *translator) translate(ctx context.Context, e event) channel.Message {
	m := t.translateHeader(e)
	if m.FromSelf || m.FromBot || !e.isDirect() && !m.Addressed && !m.FollowsThread {
		return m // the hub will ignore it, so the lookups are skipped
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if e.isDirect() {
		t.directChannels.Set(e.User, e.Channel)
	}
	// An app_mention may arrive before the matching message event, and does not always list the
	// files.
	if e.Type == typeMention && len(e.Files) == 0 {
		for _, f := range t.fetchMessage(ctx, e.Channel, e.TS).Files {
			e.Files = append(e.Files, fileOf(f))
		}
	}
	for _, f := range e.Files {
		m.Files = append(m.Files, t.attachment(f))
	}
	quoted := e.forwardedText()
	if quoted == "" && e.Type != typePress && e.inThread() && (m.Addressed || e.isDirect()) {
		quoted = t.fetchMessage(ctx, e.Channel, e.ThreadTS).Text
	}
	nameOf := t.nameResolver(ctx)
	m.From.Name = nameOf(e.User)
	m.Text = plainText(e.Text, t.self.UserID, nameOf)
	m.Quoted = plainText(quoted, t.self.UserID, nameOf)
	if e.inThread() && e.forwardedText() == "" {
		m.ReplyTo = e.ThreadTS
	}
	if m.Text == "" && e.forwardedText() != "" {
		m.Text = "[forwards a message]"
	}
	return m
}

// fetchMessage returns the message with a timestamp, or an empty message if it cannot be fetched.
func (t *translator) fetchMessage(ctx context.Context, conversation, ts string) slack.Message {
	found, _, _, err := t.api.GetConversationRepliesContext(ctx, &slack.GetConversationRepliesParameters{
		ChannelID: conversation, Timestamp: ts, Oldest: ts, Latest: ts, Inclusive: true, Limit: 2,
	})
	if err != nil {
		t.log.Debug("a message could not be looked up", "err", classifyError(err))
	}
	for _, m := range found {
		if m.Timestamp == ts {
			return m
		}
	}
	return slack.Message{}
}

// nameResolver returns a function that gives a person's name, or "". The function makes at most
// maxNameLookups calls.
func (t *translator) nameResolver(ctx context.Context) func(id string) string {
	lookups := 0
	return func(id string) string {
		if name, known := t.names.Get(id); known || lookups == maxNameLookups || !isUserID(id) {
			return name
		}
		lookups++
		user, err := t.api.GetUserInfoContext(ctx, id)
		if err != nil {
			t.log.Debug("a name could not be looked up", "err", classifyError(err))
			return ""
		}
		name := run.Head(cmp.Or(user.Profile.DisplayName, user.RealName, user.Name), 80)
		t.names.Set(id, name)
		return name
	}
}

var (
	// referencePattern matches a mention or a link, and captures its target, its label and a
	// following space.
	referencePattern = regexp.MustCompile(`<([^<>|]+)(?:\|([^<>]*))?>( ?)`)
	unescape         = strings.NewReplacer("&lt;", "<", "&gt;", ">", "&amp;", "&")
)

// mentions reports whether a message's text mentions the user with the given id.
func mentions(text, id string) bool {
	return strings.Contains(text, "<@"+id+">") || strings.Contains(text, "<@"+id+"|")
}

// plainText turns Slack's markup back into what was typed, without the mentions of self. nameOf
// returns a person's name, or "".
func plainText(text, self string, nameOf func(id string) string) string {
	text = referencePattern.ReplaceAllStringFunc(text, func(whole string) string {
		parts := referencePattern.FindStringSubmatch(whole)
		link, label := parts[1], parts[2]
		space := parts[3]
		switch kind, id := link[0], link[1:]; {
		case kind == '@' && id == self:
			return ""
		case kind == '@':
			return "@" + cmp.Or(nameOf(id), label, id) + space
		case kind == '#':
			return "#" + cmp.Or(label, id) + space
		case kind == '!' && strings.Contains(id, "^"): // a user group, or a date
			return cmp.Or(label, "@"+id) + space
		case kind == '!':
			return "@" + id + space
		}
		return formatLink(link, label) + space
	})
	return strings.TrimSpace(unescape.Replace(text))
}

// formatLink writes a link as text. A link that Slack made from a bare address becomes that address
// again.
func formatLink(link, label string) string {
	_, rest, _ := strings.Cut(link, ":")
	switch label {
	case "", link:
		return link
	case strings.TrimPrefix(rest, "//"):
		return label
	}
	return label + " (" + link + ")"
}
