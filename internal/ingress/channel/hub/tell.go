package hub

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"reins/internal/core/run"
	"reins/internal/core/session"
)

// Address finds the chat that a run's agent means by a channel and a recipient, either
// of which it may leave out. own is set if the chat is the run's, or an owner's whose run it is.
func (h *Hub) Address(r run.Run, channel, to string) (chat session.LastRoute, own bool, err error) {
	if strings.TrimSpace(channel) == "" && r.Route.Channel != session.Webchat {
		channel = string(r.Route.Channel)
	}
	c, err := h.findEnabledOrOnly(channel)
	if err != nil {
		return chat, false, err
	}
	var known []session.LastRoute
	if to, err := c.traits.Target(r.Route.To); r.Route.Channel == c.name && err == nil {
		known = append(known, session.LastRoute{Channel: c.name, To: to, Thread: r.Route.Thread})
	}
	for _, owner := range c.rules.Owner {
		if r.From.ID == "" || r.From.Owner {
			known = append(known, session.LastRoute{Channel: c.name, To: c.directChat(owner).To})
		}
	}
	to = strings.TrimSpace(to)
	if to == "" && len(known) > 0 {
		return known[0], true, nil
	}
	to, err = c.traits.Target(to)
	if err != nil {
		return chat, false, run.Errorf(run.CodeInvalid, "to: %v", err)
	}
	if i := slices.IndexFunc(known, func(c session.LastRoute) bool { return c.To == to }); i >= 0 {
		chat, own = known[i], true
	}
	return cmp.Or(chat, session.LastRoute{Channel: c.name, To: to}), own, nil
}

// Tell is Send for an agent.
func (h *Hub) Tell(ctx context.Context, key string, chat session.LastRoute, text string) (run.OutboxMessage, error) {
	return h.Send(ctx, Request{Source: run.SourceAgent, Key: key, Channel: string(chat.Channel), To: chat.To, Thread: chat.Thread, Text: text})
}
