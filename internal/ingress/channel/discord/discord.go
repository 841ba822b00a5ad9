// Package discord is the adapter for a Discord bot.
//
// Requests go through discordgo, but the gateway is spoken here. The library's
// client counts an event as received before its handler has run, cannot be given
// a session to resume, keeps close codes to itself, and reconnects on its own.
package discord

import (
	"errors"
	"regexp"
	"strings"
	"time"

	"reins/internal/base/cache"
	"reins/internal/core/run"
	"reins/internal/ingress/channel"
	"reins/internal/ingress/channel/markup"
)

const (
	usualAPI = "https://discord.com/api"
	newToken = "choose Reset Token on the Bot page of the Discord Developer Portal, and put it in channels.discord.token"
)

// Settings are channels.discord in the config file.
type Settings struct {
	channel.Rules
	Token string `json:"token"`
	// APIURL is the address of the REST API, less its version.
	APIURL string `json:"api_url"`
}

func (s Settings) token() string {
	return strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(s.Token), "Bot "))
}

// Secrets implements channel.Config.
func (s Settings) Secrets() []string { return []string{s.token()} }

var (
	tokenForm = regexp.MustCompile(`^[!-~]{1,256}$`)
	versioned = regexp.MustCompile(`/v\d+$`)
)

// Open implements channel.Config.
func (s Settings) Open(env channel.Env) (channel.Adapter, error) {
	if s.token() == "" {
		return nil, run.BadField("token", "is missing: %s", newToken)
	} else if !tokenForm.MatchString(s.token()) {
		return nil, run.BadField("token", "is not one word of ASCII, as a bot token is: %s", newToken)
	}
	base, err := channel.BaseURL("api_url", s.APIURL, usualAPI)
	if err != nil {
		return nil, err
	} else if versioned.MatchString(base) {
		return nil, run.BadField("api_url", "must not end in a version: write it like %s", usualAPI)
	}
	return &adapter{env: env, api: newAPI(base, s.token(), env.HTTP)}, nil
}

type adapter struct {
	env channel.Env
	api *api

	directs cache.Cache[string, string] // by user: the channel of their direct messages
	parents cache.Cache[string, string] // by channel: its parent if it is a thread, or else ""
	roles   cache.Cache[string, bool]   // by role: whether it is the one that Discord made for the bot

	// These are for Listen alone.
	cursor     *cursor
	identified time.Time
	setbacks   int
}

// Traits implements channel.Adapter.
func (*adapter) Traits() channel.Traits {
	return channel.Traits{
		Label: "Discord", Format: markup.Format{Syntax: markup.Discord, Limit: 2000}, Buttons: true,
		Dedupes:     2 * time.Minute, // Discord promises "a few minutes"
		TypingLasts: 10 * time.Second,
		Person:      person, Group: group, Target: target,
		Direct: func(person string) string { return toUser + person },
	}
}

// The kinds of target.
const (
	toUser    = "user:"
	toChannel = "channel:"
	copyID    = "turn on Developer Mode in Discord's settings, then right-click and copy the id"
)

var (
	snowflake = regexp.MustCompile(`^\d{1,20}$`)
	// segment is what can stand in a request's path. Whether it names anything is for Discord to say.
	segment = regexp.MustCompile(`^[\w-]{1,64}$`)
)

func person(text string) (string, error) {
	if id := strings.TrimPrefix(text, toUser); snowflake.MatchString(id) {
		return id, nil
	}
	return "", errors.New("must be a user's id, like 400000000000000001, and not a name: " + copyID)
}

func group(text string) (string, error) {
	if id := strings.TrimPrefix(text, toChannel); snowflake.MatchString(id) {
		return id, nil
	}
	return "", errors.New("must be a channel's or a server's id, like 500000000000000001, and not a name: " + copyID)
}

func target(text string) (string, error) {
	text = strings.TrimSpace(text)
	if id, ok := strings.CutPrefix(text, toUser); ok && snowflake.MatchString(id) {
		return text, nil
	} else if id, ok := strings.CutPrefix(text, toChannel); ok && segment.MatchString(id) {
		return text, nil
	}
	return "", errors.New("a Discord target is user:ID or channel:ID, like channel:500000000000000001")
}
