package discord

import (
	"cmp"
	"context"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/bwmarrin/discordgo"

	"reins/internal/core/run"
	"reins/internal/ingress/channel"
)

const (
	// maxLookupFailures is how many consecutive connections may end in a failed lookup, which takes
	// several minutes. The event is then dropped, so that it stops blocking later ones.
	maxLookupFailures = 10
	unreadable        = "its channel could not be read"
)

// receive passes a message to the inbox, and reports whether it was addressed to the bot.
func (a *adapter) receive(ctx context.Context, in channel.Inbox, m *message) (addressed bool, err error) {
	err = channel.IgnoreOnPanic(in, m.ID, func() (err error) {
		addressed, err = a.handleMessage(ctx, in, m)
		return err
	})
	return addressed, err
}

func (a *adapter) handleMessage(ctx context.Context, in channel.Inbox, m *message) (addressed bool, err error) {
	if m.Author.ID == a.cursor.Bot.ID && m.Nonce != nil {
		return false, nil // Discord echoes every message that the bot sends
	}
	var parent, role string
	if m.Server != "" && !m.isAutomated() {
		parent, err = a.threadParent(ctx, m.Channel)
		if err == nil {
			role, err = a.findBotRole(ctx, m.Server, m.Roles)
		}
		if err != nil {
			return false, a.handleLookupError(ctx, in, m.Channel, err)
		}
	}
	out := a.translate(m, parent, role)
	if err := in.Receive(ctx, out); err != nil || out.FromSelf || out.FromBot {
		return false, err
	}
	if m.Server == "" {
		a.directChannels.Set(m.Author.ID, m.Channel)
		if !m.pressed {
			a.cursor.recordDirect(m.Channel, m.ID)
		}
	}
	return m.Server == "" || out.Addressed, nil
}

// handleLookupError returns err if the lookup should be retried: Listen then reconnects, and
// Discord redelivers the event. Otherwise it counts the event as ignored and returns nil.
func (a *adapter) handleLookupError(ctx context.Context, in channel.Inbox, channelID string, err error) error {
	failure, _ := errors.AsType[*channel.ServiceError](err)
	if ctx.Err() != nil || a.lookupFailures < maxLookupFailures && (failure == nil || !failure.Permanent) {
		a.lookupFailures++
		return err
	}
	a.log.Warn("a channel could not be read", "id", channelID, "err", err)
	in.Ignore(unreadable, channelID)
	return nil
}

func (m *message) isAutomated() bool { return m.Author.Bot || m.Author.System || m.Webhook != "" }

// translate converts m to a Message. parent is the parent channel if m is in a thread, and role is
// the bot's role if m mentions it.
func (a *adapter) translate(m *message, parent, role string) channel.Message {
	bot := a.cursor.Bot.ID
	mentioned := slices.ContainsFunc(m.Mentions, func(u user) bool { return u.ID == bot })
	out := channel.Message{
		ID: m.ID, Chat: channel.Address{To: channelPrefix + cmp.Or(parent, m.Channel)},
		From: channel.Person{ID: m.Author.ID, Name: cmp.Or(m.Member.Nick, m.Author.name())},
		Text: m.text(bot, role), Quoted: m.RepliesTo.Content, ReplyTo: m.RepliesTo.ID,
		Addressed: m.pressed || role != "" || m.RepliesTo.Author.ID == bot || mentioned,
		FromSelf:  m.Author.ID == bot, FromBot: m.isAutomated(),
	}
	out.Time, _ = discordgo.SnowflakeTimestamp(m.ID)
	if m.Server != "" {
		out.Groups = []string{cmp.Or(parent, m.Channel), m.Server}
	} else if !out.FromSelf {
		out.Chat.To = userPrefix + m.Author.ID
	}
	if parent != "" {
		out.Chat.Thread = m.Channel
		out.FollowsThread = true
	}
	files := m.Attachments
	for _, f := range m.Forwards {
		// The label also keeps forwarded text from being parsed as a command.
		out.Text = strings.TrimSpace(out.Text + "\n[Forwarded message]\n" + f.Message.Content)
		files = append(files, f.Message.Attachments...)
	}
	for _, f := range files {
		open := func(ctx context.Context) (io.ReadCloser, error) { return a.api.download(ctx, f.URL) }
		out.Files = append(out.Files, channel.Attachment{Name: f.Name, MIME: f.MIME, Size: f.Size, Open: open})
	}
	return out
}

func (u user) name() string { return cmp.Or(u.GlobalName, u.Username) }

// text returns the content without mentions of the bot, and with other people's mentions replaced
// by their names.
func (m *message) text(bot, role string) string {
	names := map[string]string{"<@" + bot + ">": "", "<@!" + bot + ">": "", "<@&" + role + ">": ""}
	for _, u := range m.Mentions {
		if u.ID != bot {
			name := "@" + run.Head(u.name(), 128)
			names["<@"+u.ID+">"] = name
			names["<@!"+u.ID+">"] = name
		}
	}
	return strings.TrimSpace(mentionPattern.ReplaceAllStringFunc(m.Content, func(code string) string {
		if name, known := names[code]; known {
			return name
		}
		return code
	}))
}

var mentionPattern = regexp.MustCompile(`<@[!&]?\d+>`)
