package discord

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/bwmarrin/discordgo"
)

// place is a channel or a thread.
type place struct {
	ID   string                `json:"id"`
	Type discordgo.ChannelType `json:"type"`
	// Parent is a thread's channel, but a channel's category.
	Parent string `json:"parent_id"`
}

var errNoID = errors.New("the answer from Discord lacks an id")

// direct returns the channel of a user's direct messages.
func (a *adapter) direct(ctx context.Context, user string) (string, error) {
	if id, known := a.directs.Get(user); known {
		return id, nil
	}
	var p place
	body := struct {
		Recipient string `json:"recipient_id"`
	}{user}
	if err := a.api.call(ctx, http.MethodPost, discordgo.EndpointUserChannels("@me"), body, &p); err != nil {
		return "", err
	} else if !snowflake.MatchString(p.ID) {
		return "", errNoID
	}
	a.directs.Set(user, p.ID)
	return p.ID, nil
}

// parent returns the channel of a thread, and "" for any other id.
func (a *adapter) parent(ctx context.Context, id string) (string, error) {
	if parent, known := a.parents.Get(id); known {
		return parent, nil
	}
	var p place
	if err := a.api.call(ctx, http.MethodGet, discordgo.EndpointChannel(id), nil, &p); err != nil {
		return "", err
	}
	if !(&discordgo.Channel{Type: p.Type}).IsThread() {
		p.Parent = ""
	} else if !snowflake.MatchString(p.Parent) {
		return "", errNoID
	}
	a.parents.Set(id, p.Parent)
	return p.Parent, nil
}

type role struct {
	ID   string `json:"id"`
	Tags struct {
		Bot string `json:"bot_id"`
	} `json:"tags"`
}

// ownRole returns the bot's own role, if that is among some of a server's. It has
// the bot's name, so people pick it by mistake when they mean the bot.
func (a *adapter) ownRole(ctx context.Context, server string, among []string) (string, error) {
	var all []role
	for _, id := range among {
		own, known := a.roles.Get(id)
		if !known {
			if all == nil {
				all = []role{}
				if err := a.api.call(ctx, http.MethodGet, discordgo.EndpointGuildRoles(server), nil, &all); err != nil {
					return "", err
				}
			}
			own = slices.ContainsFunc(all, func(r role) bool { return r.ID == id && r.Tags.Bot == a.cursor.Bot.ID })
			a.roles.Set(id, own)
		}
		if own {
			return id, nil
		}
	}
	return "", nil
}
