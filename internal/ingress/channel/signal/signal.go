// Package signal is the adapter for Signal: a client of the daemon that
// `signal-cli daemon --http` runs.
package signal

import (
	"errors"
	"log/slog"
	"regexp"
	"strings"
	"time"

	"reins/internal/core/run"
	"reins/internal/ingress/channel"
	"reins/internal/ingress/channel/markup"
)

// Settings are channels.signal in the config file.
type Settings struct {
	channel.Rules
	Account string `json:"account"`
	APIURL  string `json:"api_url"`
}

// Secrets implements channel.Config. The daemon has the keys.
func (s Settings) Secrets() []string { return nil }

// Open implements channel.Config.
func (s Settings) Open(env channel.Env) (channel.Adapter, error) {
	account, err := person(strings.TrimSpace(s.Account))
	if err != nil || !numberForm.MatchString(account) {
		return nil, run.BadField("account", `must be the number that signal-cli is linked to, with its country code, like "+15551234567"`)
	}
	base, err := channel.BaseURL("api_url", s.APIURL, "http://127.0.0.1:8080")
	if err != nil {
		return nil, err
	}
	return &adapter{daemon: daemon{env.HTTP, base}, account: account, notes: env.State, log: env.Log, silence: time.Minute}, nil
}

type adapter struct {
	daemon
	account string
	notes   channel.StateStore
	log     *slog.Logger
	// silence is how long the event stream may say nothing. The daemon writes to
	// it every 15 seconds.
	silence time.Duration
}

// Traits implements channel.Adapter.
func (*adapter) Traits() channel.Traits {
	return channel.Traits{
		Label: "Signal", Format: markup.Format{Syntax: markup.Plain, Limit: 2000},
		Personal: true, TypingLasts: 15 * time.Second,
		Person: person, Group: group, Target: target,
		Direct: func(person string) string { return person },
	}
}

// groupMark begins a target that is a group.
const groupMark = "group:"

var (
	numberForm = regexp.MustCompile(`^\+[1-9]\d{6,14}$`)
	uuidForm   = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	groupForm  = regexp.MustCompile(`^([A-Za-z0-9+/]{43}=|[A-Za-z0-9+/]{22}==)$`)
	spacing    = strings.NewReplacer(" ", "", "-", "", "(", "", ")", "")
)

// without takes prefixes, in any case, off an id. OpenClaw writes them.
func without(id string, prefixes ...string) string {
	for _, prefix := range prefixes {
		if len(id) >= len(prefix) && strings.EqualFold(id[:len(prefix)], prefix) {
			id = id[len(prefix):]
		}
	}
	return id
}

func person(text string) (string, error) {
	text = strings.ToLower(without(text, "signal:", "uuid:"))
	if uuidForm.MatchString(text) {
		return text, nil
	}
	if number := spacing.Replace(text); numberForm.MatchString(number) {
		return number, nil
	}
	return "", errors.New(`must be a number with its country code, like "+15551234567", or an account's UUID`)
}

// group keeps an id's case, since it is base64.
func group(text string) (string, error) {
	if id := without(text, "signal:", groupMark); groupForm.MatchString(id) {
		return id, nil
	}
	return "", errors.New("must be a group's id, the 44 characters that `signal-cli listGroups` shows")
}

func target(text string) (string, error) {
	if id, err := group(text); err == nil {
		return groupMark + id, nil
	}
	if id, err := person(text); err == nil {
		return id, nil
	}
	return "", errors.New("must be a number like +15551234567, an account's UUID, or group: and the id that `signal-cli listGroups` shows")
}
