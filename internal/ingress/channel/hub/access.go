package hub

import (
	"cmp"
	"context"
	"errors"

	"reins/internal/core/run"
	"reins/internal/core/session"
	"reins/internal/core/store"
	"reins/internal/ingress/channel"
)

// Why a message is ignored.
const (
	reasonOwnMessage    = "sent by this account"
	reasonEcho          = "echo of a reply"
	reasonBot           = "sent by a bot"
	reasonUnknownSender = "sender is not listed"
	reasonUnlistedGroup = "group is not listed"
	reasonNotAddressed  = "no mention or reply"
	reasonDuplicate     = "already received"
	reasonRateLimited   = "over messages_per_hour"
	reasonNotOwner      = "command is for the owner"
)

// inbound is a message from somebody who may talk.
type inbound struct {
	channel.Message
	sender  run.Sender
	session session.Key
	account string
	// key is the message's idempotency key.
	key string
}

// authorize decides whether a message counts, and whose it is. It gives a reason and
// the id that it is about, if it does not.
func (c *managedChannel) authorize(ctx context.Context, m channel.Message) (t inbound, reason, about string, err error) {
	people, binding := idsOf(m.From), c.rules.findBinding(m)
	t = inbound{Message: m, account: c.snapshot().Account.ID}
	t.sender = run.Sender{ID: m.From.ID, Name: run.OneLine(m.From.Name, 64), Owner: isListed(c.rules.Owner, people), InGroup: len(m.Groups) > 0}
	t.sender.Aliases, t.sender.Groups = m.From.Aliases, m.Groups
	t.sender.NoTools = !t.sender.Owner && !binding.Tools
	t.key = stableID(string(c.name), t.account, m.Chat.To, m.ID)

	agent, group := cmp.Or(binding.Agent, c.rules.Agent), ""
	if t.sender.InGroup {
		group = m.Groups[0]
	}
	t.session = session.Chat(agent, c.name, t.account, m.From.ID, group, m.Chat.Thread)
	if t.sender.Owner && group == "" && m.Chat.Thread == "" {
		t.session = session.Main(agent)
	}

	switch {
	case m.Own:
		return t, reasonOwnMessage, m.Chat.To, nil
	case m.Bot:
		return t, reasonBot, m.From.ID, nil
	case group != "" && !isListed(c.rules.Groups, m.Groups):
		return t, reasonUnlistedGroup, group, nil
	case group != "" && !m.Addressed:
		_, err = c.hub.store.Session(ctx, t.session.String())
		if m.Follows && !errors.Is(err, store.ErrNotFound) {
			return t, "", "", err
		}
		return t, reasonNotAddressed, group, nil
	case group != "" || t.sender.Owner || isListed(c.rules.AllowFrom, people):
		return t, "", "", nil
	}
	for _, id := range people {
		if p, err := c.hub.store.PairingOf(ctx, c.name, id); p.Admitted || err != nil && !errors.Is(err, store.ErrNotFound) {
			return t, "", "", err
		}
	}
	return t, reasonUnknownSender, m.From.ID, nil
}

// Standing returns somebody who once wrote, with the rights that the channel's lists give
// them now. It refuses one who may no longer talk to the agent, or is no longer the owner that they were.
func (h *Hub) Standing(ctx context.Context, name session.Channel, agent string, was run.Sender) (run.Sender, error) {
	c, err := h.findEnabled(string(name))
	if err != nil {
		return was, err
	}
	t, reason, _, err := c.authorize(ctx, channel.Message{From: channel.Person{ID: was.ID, Aliases: was.Aliases, Name: was.Name}, Groups: was.Groups, Addressed: true})
	if err == nil && (reason != "" || was.Owner && !t.sender.Owner) {
		err = run.Errorf(run.CodeForbidden, "%s on %s has been taken off a list since asking for this", was.ID, name)
	} else if err == nil && !t.sender.Owner && t.session.Agent != agent {
		err = run.Errorf(run.CodeForbidden, "%s on %s now talks to agent %s, and not to %s", was.ID, name, t.session.Agent, agent)
	}
	return t.sender, err
}
