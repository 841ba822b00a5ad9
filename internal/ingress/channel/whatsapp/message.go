package whatsapp

import (
	"bytes"
	"context"
	"io"
	"strings"

	"reins/internal/ingress/channel"
	"reins/internal/ingress/channel/whatsapp/wire"
)

const unmappedLID = "sender has only a LID, which is not a phone number"

// translate converts a message, or returns the reason to ignore it.
func (l listener) translate(m wire.Message) (_ channel.Message, reason string) {
	chat, badChat := parseTarget(m.Chat)
	from, badSender := parsePerson(m.Sender)
	switch {
	case m.Unsupported:
		return channel.Message{}, channel.Unsupported
	case strings.HasSuffix(m.Sender, lidSuffix), strings.HasSuffix(m.Chat, lidSuffix):
		return channel.Message{}, unmappedLID
	case badChat != nil, badSender != nil:
		return channel.Message{}, channel.Malformed
	}
	message := channel.Message{
		ID: m.ID, Chat: channel.Address{To: chat}, From: channel.Person{ID: from, Name: m.Name}, Time: m.Time,
		Text: m.Text, Quoted: m.Quoted, ReplyTo: m.ReplyTo, Addressed: m.Addressed, FromSelf: m.FromMe && chat != l.self,
	}
	if strings.HasSuffix(chat, groupSuffix) {
		message.Groups = []string{chat}
	}
	if f := m.File; f != nil {
		message.Files = []channel.Attachment{{Name: f.Name, MIME: f.MIME, Size: f.Size, Open: func(ctx context.Context) (io.ReadCloser, error) {
			var file wire.File
			if err := call(ctx, l.process, wire.MethodDownload, m.Ref, &file); err != nil {
				return nil, err
			}
			return io.NopCloser(bytes.NewReader(file.Data)), nil
		}}}
	}
	return message, ""
}
