package teams

import (
	"bytes"
	"context"
	"encoding/base64"
	"image"
	_ "image/gif" // the kinds of image that Teams shows
	_ "image/jpeg"
	_ "image/png"
	"net/http"

	"reins/internal/core/run"
	"reins/internal/ingress/channel"
)

// The limits of an image in a message.
const (
	maxImageBytes = 1_000_000
	maxImageSide  = 1024
)

// outgoing is an activity for a connector. It has no entities, and so mentions nobody.
type outgoing struct {
	Type         string            `json:"type"`
	From         identified        `json:"from"`
	Conversation identified        `json:"conversation"`
	ChannelData  channelData       `json:"channelData,omitzero"`
	Text         string            `json:"text,omitempty"`
	TextFormat   string            `json:"textFormat,omitempty"`
	Attachments  []attachment[any] `json:"attachments,omitempty"`
}

type channelData struct {
	Tenant identified `json:"tenant"`
}

// press is what a button carries, and what comes back as a message's value.
type press struct {
	Command string `json:"command"`
}

// Send implements channel.Adapter.
func (a *adapter) Send(ctx context.Context, p channel.Post) (string, error) {
	ref, err := a.resolve(ctx, p.Address)
	switch {
	case err != nil:
		return "", channel.Harmless(err)
	case p.File != nil:
		return a.sendFile(ctx, ref, p.Key, p.File)
	}
	out := outgoing{Type: "message", Text: p.Text, TextFormat: "markdown"}
	if len(p.Buttons) > 0 {
		out.Attachments = []attachment[any]{buttonCard(p.Buttons)}
	}
	return a.post(ctx, ref, out)
}

// Typing implements channel.Adapter.
func (a *adapter) Typing(ctx context.Context, to channel.Address) error {
	ref, err := a.resolve(ctx, to)
	if err == nil {
		_, err = a.post(ctx, ref, outgoing{Type: "typing"})
	}
	return err
}

// sendFile shows an image, or else offers the file. An image of too many pixels
// may not be drawn, so it is shown only where there is no other way.
func (a *adapter) sendFile(ctx context.Context, ref reference, key string, f *run.File) (string, error) {
	size, format, err := image.DecodeConfig(bytes.NewReader(f.Data))
	showable := err == nil && (format == "png" || format == "jpeg" || format == "gif") && len(f.Data) <= maxImageBytes
	switch {
	case showable && (max(size.Width, size.Height) <= maxImageSide || !ref.Personal):
		kind := "image/" + format
		return a.attach(ctx, ref, attachment[any]{ContentType: kind, Name: f.Name, ContentURL: "data:" + kind + ";base64," + base64.StdEncoding.EncodeToString(f.Data)})
	case ref.Personal:
		return a.offer(ctx, ref, key, f)
	}
	return "", channel.Refused("%q was not sent: in a channel or group chat, Teams lets a bot send only a PNG, JPEG or GIF of up to 1 MB; send it to a person instead", f.Name)
}

func (a *adapter) attach(ctx context.Context, ref reference, one attachment[any]) (string, error) {
	return a.post(ctx, ref, outgoing{Type: "message", Attachments: []attachment[any]{one}})
}

func (a *adapter) post(ctx context.Context, ref reference, out outgoing) (string, error) {
	out.From.ID, out.Conversation.ID, out.ChannelData.Tenant.ID = a.botID(), ref.Conversation, ref.Tenant
	return a.call(ctx, http.MethodPost, ref.activities(), out)
}

func buttonCard(buttons []channel.Button) attachment[any] {
	type action struct {
		Type  string `json:"type"`
		Title string `json:"title"`
		Data  press  `json:"data"`
	}
	card := struct {
		Type    string     `json:"type"`
		Version string     `json:"version"`
		Body    []struct{} `json:"body"`
		Actions []action   `json:"actions"`
	}{Type: "AdaptiveCard", Version: "1.2", Body: []struct{}{}}
	for _, b := range buttons {
		card.Actions = append(card.Actions, action{"Action.Submit", b.Label, press{b.Command}})
	}
	return attachment[any]{ContentType: "application/vnd.microsoft.card.adaptive", Content: card}
}
