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
	// maxSetbacks is how many connections in a row may end at a failed look-up,
	// which takes some minutes. Then what needed it gives way to what waits behind.
	maxSetbacks = 10
	unreadable  = "its channel could not be read"
)

// receive passes a message on. It reports whether that was meant for the bot.
func (a *adapter) receive(ctx context.Context, in channel.Inbox, m *message) (meant bool, err error) {
	if m.Author.ID == a.cursor.Bot.ID && m.Nonce != nil {
		return false, nil // Discord shows every send to its sender
	}
	var parent, role string
	if m.Server != "" && !m.isAutomatic() {
		parent, err = a.parent(ctx, m.Channel)
		if err == nil {
			role, err = a.ownRole(ctx, m.Server, m.Roles)
		}
		if err != nil {
			return false, a.setBack(ctx, in, m.Channel, err)
		}
	}
	out := a.translate(m, parent, role)
	if err := in.Receive(ctx, out); err != nil || out.Own || out.Bot {
		return false, err
	}
	if m.Server == "" {
		a.directs.Set(m.Author.ID, m.Channel)
		if !m.pressed {
			a.cursor.heard(m.Channel, m.ID)
		}
	}
	return m.Server == "" || out.Addressed, nil
}

// setBack returns a look-up's error if it is worth a new connection, on which the
// event comes again.
func (a *adapter) setBack(ctx context.Context, in channel.Inbox, channelID string, err error) error {
	fault, _ := errors.AsType[*channel.Fault](err)
	if ctx.Err() != nil || a.setbacks < maxSetbacks && (fault == nil || !fault.Final) {
		a.setbacks++
		return err
	}
	a.env.Log.Warn("a channel could not be read", "id", channelID, "err", err)
	in.Ignore(unreadable, channelID)
	return nil
}

func (m *message) isAutomatic() bool { return m.Author.Bot || m.Author.System || m.Webhook != "" }

// translate is given the message's parent channel if it is in a thread, and the
// bot's role if it mentions that.
func (a *adapter) translate(m *message, parent, role string) channel.Message {
	bot := a.cursor.Bot.ID
	out := channel.Message{
		ID: m.ID, Chat: channel.Address{To: toChannel + cmp.Or(parent, m.Channel)},
		From: channel.Person{ID: m.Author.ID, Name: cmp.Or(m.Member.Nick, m.Author.name())},
		Text: m.text(bot, role), Quoted: m.RepliesTo.Content,
		Addressed: m.pressed || role != "" || m.RepliesTo.Author.ID == bot || slices.ContainsFunc(m.Mentions, func(u user) bool { return u.ID == bot }),
		Own:       m.Author.ID == bot, Bot: m.isAutomatic(),
	}
	out.Time, _ = discordgo.SnowflakeTimestamp(m.ID)
	if m.Server != "" {
		out.Groups = []string{cmp.Or(parent, m.Channel), m.Server}
	} else if !out.Own {
		out.Chat.To = toUser + m.Author.ID
	}
	if parent != "" {
		out.Chat.Thread, out.Follows = m.Channel, true
	}
	files := m.Attachments
	for _, f := range m.Forwards {
		// The label also keeps somebody else's words from being taken for a command.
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

// text drops the mentions of the bot, and gives other people's as the writer saw them.
func (m *message) text(bot, role string) string {
	names := map[string]string{"<@" + bot + ">": "", "<@!" + bot + ">": "", "<@&" + role + ">": ""}
	for _, u := range m.Mentions {
		if name := "@" + run.Head(u.name(), 128); u.ID != bot {
			names["<@"+u.ID+">"], names["<@!"+u.ID+">"] = name, name
		}
	}
	return strings.TrimSpace(mention.ReplaceAllStringFunc(m.Content, func(code string) string {
		if name, known := names[code]; known {
			return name
		}
		return code
	}))
}

var mention = regexp.MustCompile(`<@[!&]?\d+>`)
