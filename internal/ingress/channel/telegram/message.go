package telegram

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/go-telegram/bot/models"

	"reins/internal/ingress/channel"
)

// translateHeader returns a Message with only its chat and sender filled in.
func (l *listener) translateHeader(src *models.Message, from models.User) channel.Message {
	m := channel.Message{
		Chat:     channel.Address{To: formatID(src.Chat.ID)},
		From:     channel.Person{ID: formatID(from.ID), Name: strings.TrimSpace(from.FirstName + " " + from.LastName)},
		FromSelf: from.ID == l.me.ID, FromBot: from.IsBot,
	}
	if src.Chat.Type != models.ChatTypePrivate {
		m.Groups = l.upgrades.ids(src.Chat.ID)
	}
	// A chain of replies also has a thread id, but only a forum topic's id can be sent to.
	if src.IsTopicMessage && src.MessageThreadID != 0 {
		m.Chat.Thread = strconv.Itoa(src.MessageThreadID)
	}
	return m
}

func (l *listener) translate(src *models.Message) channel.Message {
	m := l.translateHeader(src, *src.From)
	m.ID = strconv.Itoa(src.ID)
	m.Files = l.attachments(src)
	if src.Date > 0 {
		m.Time = time.Unix(int64(src.Date), 0)
	}
	// A message sent on behalf of a chat has a placeholder sender, so it counts as a bot's.
	m.FromBot = m.FromBot || src.SenderChat != nil

	text, mentioned, forOtherBot := l.extractText(cmp.Or(src.Text, src.Caption), slices.Concat(src.Entities, src.CaptionEntities))
	m.Text = cmp.Or(text, describeContent(src))
	if src.ForwardOrigin == nil {
		m.Addressed = mentioned
	} else { // forwarded text never counts as a command or a mention
		m.Text = strings.TrimSpace("[Forwarded message]\n" + m.Text)
	}
	// In a topic, Telegram marks every plain message as a reply to the topic's first message.
	if to := src.ReplyToMessage; to != nil && to.ForumTopicCreated == nil {
		m.Quoted = cmp.Or(to.Text, to.Caption)
		m.ReplyTo = strconv.Itoa(to.ID)
		repliesToBot := to.From != nil && to.From.ID == l.me.ID
		m.Addressed = m.Addressed || repliesToBot && !forOtherBot
	}
	if src.Quote != nil {
		m.Quoted = src.Quote.Text
	}
	return m
}

// extractText removes the bot's name from text, and writes out the URLs behind its links.
// forOtherBot is true if the text is a command for another bot.
func (l *listener) extractText(text string, entities []models.MessageEntity) (_ string, mentioned, forOtherBot bool) {
	units := utf16.Encode([]rune(text))
	at := 0
	part := func(from, to int) string { return string(utf16.Decode(units[from:to])) }
	var out strings.Builder
	for _, e := range entities {
		if e.Offset < at || e.Length <= 0 || e.Length > len(units)-e.Offset {
			continue
		}
		end := e.Offset + e.Length
		var replacement string
		switch e.Type {
		case models.MessageEntityTypeTextLink:
			replacement = part(e.Offset, end) + " (" + e.URL + ")"
		case models.MessageEntityTypeBotCommand:
			command, bot, named := strings.Cut(part(e.Offset, end), "@")
			if !named || !strings.EqualFold(bot, l.me.Username) {
				forOtherBot = forOtherBot || named && e.Offset == 0
				continue
			}
			replacement = command
			mentioned = true
		case models.MessageEntityTypeMention, models.MessageEntityTypeTextMention:
			if e.User != nil && e.User.ID != l.me.ID || e.User == nil && !strings.EqualFold(part(e.Offset, end), "@"+l.me.Username) {
				continue
			}
			mentioned = true
			if end < len(units) && units[end] == ' ' {
				end++
			}
		default:
			continue
		}
		out.WriteString(part(at, e.Offset) + replacement)
		at = end
	}
	return strings.TrimSpace(out.String() + part(at, len(units))), mentioned, forOtherBot
}

// describeContent returns a text description of a message that has neither text nor a file.
func describeContent(src *models.Message) string {
	switch {
	case src.Sticker != nil:
		return "[Sticker: " + src.Sticker.Emoji + "]"
	case src.Venue != nil:
		return fmt.Sprintf("[Place: %s, %s]", src.Venue.Title, src.Venue.Address)
	case src.Location != nil:
		return fmt.Sprintf("[Location: %.6f, %.6f]", src.Location.Latitude, src.Location.Longitude)
	case src.Contact != nil:
		return fmt.Sprintf("[Contact: %s, %s]", strings.TrimSpace(src.Contact.FirstName+" "+src.Contact.LastName), src.Contact.PhoneNumber)
	}
	return ""
}

func (l *listener) attachments(src *models.Message) []channel.Attachment {
	attachment := func(id, name, mime string, size int64) []channel.Attachment {
		open := func(ctx context.Context) (io.ReadCloser, error) { return l.download(ctx, id) }
		return []channel.Attachment{{Name: name, MIME: mime, Size: size, Open: open}}
	}
	switch {
	case len(src.Photo) > 0:
		p := slices.MaxFunc(src.Photo, func(a, b models.PhotoSize) int { return cmp.Compare(a.Width, b.Width) })
		return attachment(p.FileID, "photo.jpg", "image/jpeg", int64(p.FileSize))
	case src.Document != nil: // also set for an animation
		return attachment(src.Document.FileID, src.Document.FileName, src.Document.MimeType, src.Document.FileSize)
	case src.Voice != nil:
		return attachment(src.Voice.FileID, "voice.ogg", src.Voice.MimeType, src.Voice.FileSize)
	case src.Audio != nil:
		return attachment(src.Audio.FileID, cmp.Or(src.Audio.FileName, "audio"), src.Audio.MimeType, src.Audio.FileSize)
	case src.Video != nil:
		return attachment(src.Video.FileID, cmp.Or(src.Video.FileName, "video.mp4"), src.Video.MimeType, src.Video.FileSize)
	case src.VideoNote != nil:
		return attachment(src.VideoNote.FileID, "video.mp4", "video/mp4", int64(src.VideoNote.FileSize))
	}
	return nil
}
