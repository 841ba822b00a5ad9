package whatsapp

import (
	"context"
	"strings"

	"reins/internal/ingress/channel"
	"reins/internal/ingress/channel/whatsapp/wire"
)

// Send implements channel.Adapter.
func (a *adapter) Send(ctx context.Context, p channel.Post) (string, error) {
	// The id has the format that WhatsApp's web client uses.
	post := wire.Post{ID: "3EB0" + strings.ToUpper(p.Key[:18]), To: toJID(p.To), Text: p.Text}
	if p.File != nil {
		post.File = &wire.File{Name: p.File.Name, MIME: p.File.MIME, Data: p.File.Data}
	}
	return post.ID, call(ctx, a.connected.Load(), wire.MethodSend, post, nil)
}

// Typing implements channel.Adapter.
func (a *adapter) Typing(ctx context.Context, to channel.Address) error {
	return call(ctx, a.connected.Load(), wire.MethodTyping, wire.Post{To: toJID(to.To)}, nil)
}

// toJID converts a target to a JID, which is WhatsApp's address format.
func toJID(target string) string {
	if digits, ok := strings.CutPrefix(target, "+"); ok {
		return digits + personSuffix
	}
	return target
}
