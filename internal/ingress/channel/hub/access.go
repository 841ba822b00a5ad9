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

// The reasons for ignoring a message, as a channel's status shows them.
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

// inbound is an incoming message with its sender's rights and its session worked out.
type inbound struct {
	channel.Message
	sender  run.Sender
	session session.Key
	account string
	key     string // the message's idempotency key
}

// authorize applies the channel's rules to a message. If the message must be ignored, it returns
// the reason and the id of the sender or chat concerned.
func (c *managedChannel) authorize(ctx context.Context, m channel.Message) (in inbound, reason, about string, err error) {
	senderIDs := idsOf(m.From)
	binding := c.rules.findBinding(m)
	isOwner := isListed(c.rules.Owner, senderIDs)
	in = inbound{Message: m, account: c.snapshot().Account.ID, sender: run.Sender{
		ID: m.From.ID, Name: run.OneLine(m.From.Name, 64), Aliases: m.From.Aliases, Groups: m.Groups,
		Owner: isOwner, InGroup: len(m.Groups) > 0, NoTools: !isOwner && !binding.Tools,
	}}
	in.key = stableID(string(c.name), in.account, m.Chat.To, m.ID)

	agent := cmp.Or(binding.Agent, c.rules.Agent)
	var group string
	if in.sender.InGroup {
		group = m.Groups[0]
	}
	in.session = session.Chat(agent, c.name, in.account, m.From.ID, group, m.Chat.Thread)
	if isOwner && group == "" && m.Chat.Thread == "" {
		in.session = session.Main(agent)
	}

	switch {
	case m.FromSelf:
		return in, reasonOwnMessage, m.Chat.To, nil
	case m.FromBot:
		return in, reasonBot, m.From.ID, nil
	case group != "" && !isListed(c.rules.Groups, m.Groups):
		return in, reasonUnlistedGroup, group, nil
	case group != "" && !m.Addressed:
		_, err = c.hub.store.Session(ctx, in.session.String())
		if m.FollowsThread && !errors.Is(err, store.ErrNotFound) {
			return in, "", "", err
		}
		return in, reasonNotAddressed, group, nil
	case group != "" || isOwner || isListed(c.rules.AllowFrom, senderIDs):
		return in, "", "", nil
	}
	for _, id := range senderIDs {
		if p, err := c.hub.store.PairingOf(ctx, c.name, id); p.Admitted || err != nil && !errors.Is(err, store.ErrNotFound) {
			return in, "", "", err
		}
	}
	return in, reasonUnknownSender, m.From.ID, nil
}

// Reauthorize returns an earlier sender with the rights that the channel's current rules give them. It
// fails if they may no longer talk to the agent, or have stopped being an owner.
func (h *Hub) Reauthorize(ctx context.Context, name session.Channel, agent string, sender run.Sender) (run.Sender, error) {
	c, err := h.findEnabled(string(name))
	if err != nil {
		return sender, err
	}
	person := channel.Person{ID: sender.ID, Aliases: sender.Aliases, Name: sender.Name}
	in, reason, _, err := c.authorize(ctx, channel.Message{From: person, Groups: sender.Groups, Addressed: true})
	if err == nil && (reason != "" || sender.Owner && !in.sender.Owner) {
		err = run.Errorf(run.CodeForbidden, "%s on %s has been taken off a list since asking for this", sender.ID, name)
	} else if err == nil && !in.sender.Owner && in.session.Agent != agent {
		err = run.Errorf(run.CodeForbidden, "%s on %s now talks to agent %s, and not to %s", sender.ID, name, in.session.Agent, agent)
	}
	return in.sender, err
}
