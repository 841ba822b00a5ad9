package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"go.mau.fi/whatsmeow"
	"go.mau.fi/whatsmeow/proto/waE2E"
	"go.mau.fi/whatsmeow/store"
	"go.mau.fi/whatsmeow/types"
	"go.mau.fi/whatsmeow/types/events"
	"google.golang.org/protobuf/reflect/protoreflect"

	"reins/internal/ingress/channel/whatsapp/wire"
)

// media is the part of a message that has a file.
type media interface {
	whatsmeow.DownloadableMessage
	GetMimetype() string
	GetFileLength() uint64
}

// translate converts an event to a message. It returns nil for anything that a person did not just
// write in a chat: history, status updates, broadcasts, newsletters, bots, edits, reactions and
// protocol messages.
func translate(ctx context.Context, self *store.Device, e *events.Message) (*wire.Message, media, error) {
	inChat := slices.Contains([]string{types.DefaultUserServer, types.HiddenUserServer, types.GroupServer}, e.Info.Chat.Server)
	history := e.SourceWebMsg != nil && e.UnavailableRequestID == ""
	automated := e.Info.Sender.IsBot() || e.Info.Sender.User == types.PSAJID.User
	if !inChat || history || automated || e.IsEdit || !hasUserContent(e.Message) {
		return nil, nil, nil
	}
	sender, err := toPhoneJID(ctx, self, e.Info.Sender, e.Info.SenderAlt)
	if err != nil {
		return nil, nil, err
	}
	chat := sender
	if e.Info.Chat.Server == types.GroupServer || e.Info.IsFromMe {
		chat, err = toPhoneJID(ctx, self, e.Info.Chat, e.Info.RecipientAlt)
	}
	if err != nil {
		return nil, nil, err
	}

	c := extractContent(e.Message)
	m := &wire.Message{
		ID: e.Info.ID, Chat: chat.String(), Sender: sender.String(), Name: e.Info.PushName, FromMe: e.Info.IsFromMe, Time: e.Info.Timestamp,
		Text: c.text, Quoted: extractContent(c.context.GetQuotedMessage()).text, Unsupported: c.text == "" && c.media == nil,
		ReplyTo: c.context.GetStanzaID(),
	}
	if c.media != nil {
		m.File = &wire.File{Name: c.fileName, MIME: c.media.GetMimetype(), Size: int64(min(c.media.GetFileLength(), math.MaxInt64))}
	}
	isSelfJID := func(text string) bool {
		jid, err := types.ParseJID(text)
		return err == nil && isSelf(self, jid)
	}
	if slices.ContainsFunc(c.context.GetMentionedJID(), isSelfJID) {
		m.Addressed = true
		m.Text = withoutMention(m.Text, self)
	}
	m.Addressed = m.Addressed || c.context.GetStanzaID() != "" && isSelfJID(c.context.GetParticipant())
	return m, c.media, nil
}

// hasUserContent reports whether a message holds more than encryption keys and changes to other
// messages. A group's key arrives as a separate message, with the same id as the real message that
// follows.
func hasUserContent(m *waE2E.Message) (found bool) {
	m.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
		found = !slices.Contains([]protoreflect.Name{
			"messageContextInfo", "senderKeyDistributionMessage", "fastRatchetKeySenderKeyDistributionMessage", "protocolMessage",
			"reactionMessage", "encReactionMessage", "pollUpdateMessage", "secretEncryptedMessage", "keepInChatMessage", "pinInChatMessage", "albumMessage",
		}, field.Name())
		return !found
	})
	return found
}

func isSelf(self *store.Device, jid types.JID) bool {
	jid = jid.ToNonAD()
	return jid.User != "" && (jid == self.GetJID().ToNonAD() || jid == self.GetLID().ToNonAD())
}

// toPhoneJID replaces a LID with the phone number that WhatsApp gave for it, in this message or
// earlier. Any other JID, and a LID with no known number, only loses its device part.
func toPhoneJID(ctx context.Context, self *store.Device, jid, alt types.JID) (types.JID, error) {
	jid = jid.ToNonAD()
	switch {
	case jid.Server != types.HiddenUserServer:
		return jid, nil
	case isSelf(self, jid):
		return self.GetJID().ToNonAD(), nil
	case alt.Server == types.DefaultUserServer:
		return alt.ToNonAD(), nil
	}
	phone, err := self.LIDs.GetPNForLID(ctx, jid)
	if phone.IsEmpty() {
		return jid, err
	}
	return phone.ToNonAD(), err
}

var mention = regexp.MustCompile(`@\d+ ?`)

func withoutMention(text string, self *store.Device) string {
	return strings.TrimSpace(mention.ReplaceAllStringFunc(text, func(found string) string {
		if digits := strings.Trim(found, "@ "); digits == self.GetJID().User || digits == self.GetLID().User {
			return ""
		}
		return found
	}))
}

// content is what a message of any kind holds.
type content struct {
	text     string
	context  *waE2E.ContextInfo
	media    media
	fileName string
}

func extractContent(m *waE2E.Message) content {
	switch video := cmp.Or(m.GetVideoMessage(), m.GetPtvMessage()); {
	case m.GetExtendedTextMessage() != nil:
		return content{text: m.ExtendedTextMessage.GetText(), context: m.ExtendedTextMessage.ContextInfo}
	case m.GetImageMessage() != nil:
		return fileContent(m.ImageMessage.GetCaption(), m.ImageMessage.ContextInfo, m.ImageMessage, "image")
	case video != nil:
		return fileContent(video.GetCaption(), video.ContextInfo, video, "video")
	case m.GetAudioMessage() != nil:
		return fileContent("", m.AudioMessage.ContextInfo, m.AudioMessage, "audio")
	case m.GetStickerMessage() != nil:
		return fileContent("", m.StickerMessage.ContextInfo, m.StickerMessage, "sticker")
	case m.GetDocumentMessage() != nil:
		c := fileContent(m.DocumentMessage.GetCaption(), m.DocumentMessage.ContextInfo, m.DocumentMessage, "document")
		c.fileName = cmp.Or(m.DocumentMessage.GetFileName(), c.fileName)
		return c
	case m.GetLocationMessage() != nil:
		l := m.LocationMessage
		place := strings.TrimSpace(fmt.Sprintf("%.6f, %.6f %s %s", l.GetDegreesLatitude(), l.GetDegreesLongitude(), l.GetName(), l.GetAddress()))
		return content{text: "[Location: " + place + "]", context: l.ContextInfo}
	case m.GetContactMessage() != nil:
		return content{text: "[Contact]\n" + m.ContactMessage.GetVcard(), context: m.ContactMessage.ContextInfo}
	}
	return content{text: m.GetConversation()}
}

// fileContent returns the content of a media message, with a file name made of its kind and MIME
// subtype, such as audio.ogg.
func fileContent(caption string, context *waE2E.ContextInfo, file media, kind string) content {
	mime, _, _ := strings.Cut(file.GetMimetype(), ";")
	if _, subtype, ok := strings.Cut(mime, "/"); ok {
		kind += "." + subtype
	}
	return content{caption, context, file, kind}
}
