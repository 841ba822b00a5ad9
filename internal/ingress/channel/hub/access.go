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
	ownMessage   = "sent by this account"
	echoed       = "echo of a reply"
	fromBot      = "sent by a bot"
	stranger     = "sender is not listed"
	otherGroup   = "group is not listed"
	notAddressed = "no mention or reply"
	repeated     = "already received"
	tooMany      = "over messages_per_hour"
	notOwner     = "command is for the owner"
)

// turn is a message from somebody who may talk.
type turn struct {
	channel.Message
	sender  run.Sender
	session session.Key
	account string
	// key is the message's idempotency key.
	key string
}

// judge decides whether a message counts, and whose it is. It gives a reason and
// the id that it is about, if it does not.
func (l *link) judge(ctx context.Context, m channel.Message) (t turn, reason, about string, err error) {
	people, binding := idsOf(m.From), l.rules.binding(m)
	t = turn{Message: m, account: l.snapshot().Account.ID}
	t.sender = run.Sender{ID: m.From.ID, Name: run.OneLine(m.From.Name, 64), Owner: lists(l.rules.Owner, people), InGroup: len(m.Groups) > 0}
	t.sender.Aliases, t.sender.Groups = m.From.Aliases, m.Groups
	t.sender.NoTools = !t.sender.Owner && !binding.Tools
	t.key = letterID(string(l.name), t.account, m.Chat.To, m.ID)

	agent, group := cmp.Or(binding.Agent, l.rules.Agent), ""
	if t.sender.InGroup {
		group = m.Groups[0]
	}
	t.session = session.Chat(agent, l.name, t.account, m.From.ID, group, m.Chat.Thread)
	if t.sender.Owner && group == "" && m.Chat.Thread == "" {
		t.session = session.Main(agent)
	}

	switch {
	case m.Own:
		return t, ownMessage, m.Chat.To, nil
	case m.Bot:
		return t, fromBot, m.From.ID, nil
	case group != "" && !lists(l.rules.Groups, m.Groups):
		return t, otherGroup, group, nil
	case group != "" && !m.Addressed:
		_, err = l.hub.store.Session(ctx, t.session.String())
		if m.Follows && !errors.Is(err, store.ErrNotFound) {
			return t, "", "", err
		}
		return t, notAddressed, group, nil
	case group != "" || t.sender.Owner || lists(l.rules.AllowFrom, people):
		return t, "", "", nil
	}
	for _, id := range people {
		if p, err := l.hub.store.PairingOf(ctx, l.name, id); p.Admitted || err != nil && !errors.Is(err, store.ErrNotFound) {
			return t, "", "", err
		}
	}
	return t, stranger, m.From.ID, nil
}

// Standing returns somebody who once wrote, with the rights that the channel's lists give
// them now. It refuses one who may no longer talk to the agent, or is no longer the owner that they were.
func (h *Hub) Standing(ctx context.Context, name session.Channel, agent string, was run.Sender) (run.Sender, error) {
	l, err := h.link(string(name))
	if err != nil {
		return was, err
	}
	t, reason, _, err := l.judge(ctx, channel.Message{From: channel.Person{ID: was.ID, Aliases: was.Aliases, Name: was.Name}, Groups: was.Groups, Addressed: true})
	if err == nil && (reason != "" || was.Owner && !t.sender.Owner) {
		err = run.Errorf(run.CodeForbidden, "%s on %s has been taken off a list since asking for this", was.ID, name)
	} else if err == nil && !t.sender.Owner && t.session.Agent != agent {
		err = run.Errorf(run.CodeForbidden, "%s on %s now talks to agent %s, and not to %s", was.ID, name, t.session.Agent, agent)
	}
	return t.sender, err
}
