package discord

import (
	"bytes"
	"context"
	"net/http"
	"strings"

	"github.com/bwmarrin/discordgo"

	"reins/internal/core/run"
	"reins/internal/ingress/channel"
)

// outgoing replaces the library's MessageSend, which has no nonce.
type outgoing struct {
	Content         string                           `json:"content,omitempty"`
	Nonce           string                           `json:"nonce"`
	EnforceNonce    bool                             `json:"enforce_nonce"`
	AllowedMentions discordgo.MessageAllowedMentions `json:"allowed_mentions"`
	Flags           discordgo.MessageFlags           `json:"flags"`
	Components      []discordgo.ActionsRow           `json:"components,omitempty"`
}

// Send implements channel.Adapter.
func (a *adapter) Send(ctx context.Context, p channel.Post) (string, error) {
	id, err := a.resolveChannel(ctx, p.Address)
	if err != nil {
		return "", channel.NotSent(err)
	}
	contentType, body, err := encodePost(p)
	if err != nil {
		return "", channel.Refused("%w", err)
	}
	var sent struct {
		ID string `json:"id"`
	}
	err = a.api.request(ctx, http.MethodPost, discordgo.EndpointChannelMessages(id), contentType, body, &sent)
	if err == nil && sent.ID == "" {
		err = errNoID
	}
	return sent.ID, err
}

func encodePost(p channel.Post) (contentType string, body []byte, err error) {
	m := outgoing{
		Content: p.Text, Nonce: p.Key, EnforceNonce: true,
		AllowedMentions: discordgo.MessageAllowedMentions{Parse: []discordgo.AllowedMentionType{}},
		// To build a link preview, Discord would fetch any URL that a model was tricked into
		// writing.
		Flags: discordgo.MessageFlagsSuppressEmbeds,
	}
	if len(p.Buttons) > 0 {
		var row discordgo.ActionsRow
		for _, b := range p.Buttons {
			row.Components = append(row.Components, discordgo.Button{Label: b.Label, CustomID: b.Command, Style: discordgo.SecondaryButton})
		}
		m.Components = append(m.Components, row)
	}
	if f := p.File; f != nil {
		return discordgo.MultipartBodyWithJSON(m, []*discordgo.File{{Name: f.Name, ContentType: f.MIME, Reader: bytes.NewReader(f.Data)}})
	}
	return "application/json", run.JSON(m), nil
}

// Typing implements channel.Adapter.
func (a *adapter) Typing(ctx context.Context, to channel.Address) error {
	id, err := a.resolveChannel(ctx, to)
	if err != nil {
		return err
	}
	return a.api.call(ctx, http.MethodPost, discordgo.EndpointChannelTyping(id), nil, nil)
}

// resolveChannel returns the id of the channel to post to. Discord treats a thread as a channel.
func (a *adapter) resolveChannel(ctx context.Context, to channel.Address) (string, error) {
	if user, ok := strings.CutPrefix(to.To, userPrefix); ok {
		return a.directChannel(ctx, user)
	} else if to.Thread == "" {
		return strings.TrimPrefix(to.To, channelPrefix), nil
	} else if !snowflakePattern.Match(to.Thread) {
		return "", channel.Refused("a Discord thread is named by its id, like 600000000000000001: %s", copyIDHint)
	}
	return to.Thread, nil
}

// acknowledgePress stops Discord from showing a button press as failed, which it does after three
// seconds. It changes nothing in the chat: the hub replies with an ordinary message.
func (a *adapter) acknowledgePress(ctx context.Context, p *press) {
	body := discordgo.InteractionResponse{Type: discordgo.InteractionResponseDeferredMessageUpdate}
	if err := a.api.call(ctx, http.MethodPost, discordgo.EndpointInteractionResponse(p.ID, p.Token), body, nil); err != nil {
		a.log.Debug("the press of a button was not answered", "err", strings.ReplaceAll(err.Error(), p.Token, "[token]"))
	}
}
