// Package slack is the adapter for Slack: Socket Mode in, and the Web API out.
package slack

import (
	"errors"
	"log/slog"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/slack-go/slack"

	"reins/internal/base/cache"
	"reins/internal/core/run"
	"reins/internal/ingress/channel"
	"reins/internal/ingress/channel/markup"
)

const usualAPI = "https://slack.com/api"

// Settings are channels.slack in the config file.
type Settings struct {
	channel.Rules
	// BotToken sends and fetches. AppToken only opens the socket.
	BotToken string `json:"bot_token"`
	AppToken string `json:"app_token"`
	// APIURL is what a method's name is put after.
	APIURL string `json:"api_url"`
}

// Secrets implements channel.Config.
func (s Settings) Secrets() []string {
	return []string{strings.TrimSpace(s.BotToken), strings.TrimSpace(s.AppToken)}
}

var (
	botToken = regexp.MustCompile(`^xoxb-[!-~]+$`)
	appToken = regexp.MustCompile(`^xapp-[!-~]+$`)
)

// Open implements channel.Config.
func (s Settings) Open(env channel.Env) (channel.Adapter, error) {
	bot, app := strings.TrimSpace(s.BotToken), strings.TrimSpace(s.AppToken)
	if !botToken.MatchString(bot) {
		return nil, run.BadField("bot_token", "must be the token that starts with xoxb-: copy it from OAuth & Permissions in the app's settings")
	}
	if !appToken.MatchString(app) {
		return nil, run.BadField("app_token", "must be a token that starts with xapp-: make one with the connections:write scope under Basic Information in the app's settings")
	}
	base, err := channel.BaseURL("api_url", s.APIURL, usualAPI)
	if err != nil {
		return nil, err
	}
	return &adapter{
		api:  slack.New(bot, slack.OptionAppLevelToken(app), slack.OptionAPIURL(base+"/"), slack.OptionHTTPClient(apiClient{*env.HTTP})),
		http: env.HTTP, log: env.Log, token: bot, fileOrigins: fileOrigins(base), pingEvery: 30 * time.Second,
	}, nil
}

type adapter struct {
	api  *slack.Client
	http *http.Client
	log  *slog.Logger

	// token is the bot's, and downloads take it only to fileOrigins.
	token       string
	fileOrigins []string
	pingEvery   time.Duration
	// directs has the conversation with each person, by the person's id.
	directs cache.Cache[string, string]
}

// Traits implements channel.Adapter.
func (*adapter) Traits() channel.Traits {
	return channel.Traits{
		Label: "Slack", Format: markup.Format{Syntax: markup.Slack, Limit: 4000}, Buttons: true, KeepsSlash: true, TypingLasts: statusLasts,
		Person: person, Group: group, Target: target,
		Direct: func(person string) string { return toUser + person },
	}
}

// What a target starts with.
const (
	toUser    = "user:"
	toChannel = "channel:"
)

var (
	userID         = regexp.MustCompile(`^[UW][A-Z0-9]{2,63}$`)
	conversationID = regexp.MustCompile(`^[CGD][A-Z0-9]{2,63}$`)
	groupID        = regexp.MustCompile(`^[CGT][A-Z0-9]{2,63}$`)
	// A target that names its kind leaves it to Slack to judge the id.
	fullTarget = regexp.MustCompile(`^(user|channel):[\w-]{1,64}$`)
)

func person(text string) (string, error) {
	if id := strings.TrimPrefix(text, toUser); userID.MatchString(id) {
		return id, nil
	}
	return "", errors.New("must be a member ID like U012AB3CD, not a name: choose Copy member ID in the person's profile")
}

func group(text string) (string, error) {
	if id := strings.TrimPrefix(text, toChannel); groupID.MatchString(id) {
		return id, nil
	}
	return "", errors.New("must be a channel ID like C012AB3CD, which ends the channel's link, or a workspace ID like T012AB3CD")
}

func target(text string) (string, error) {
	switch {
	case fullTarget.MatchString(text):
		return text, nil
	case userID.MatchString(text):
		return toUser + text, nil
	case conversationID.MatchString(text):
		return toChannel + text, nil
	}
	return "", errors.New("must be channel:ID or user:ID, like channel:C012AB3CD, and not a name")
}
