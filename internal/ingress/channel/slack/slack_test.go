package slack

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"reins/internal/ingress/channel"
	"reins/internal/ingress/channel/slack/slacktest"
)

const (
	owner = "U0OWNER01"
	guest = "U0GUEST01"
	room  = "C0GROUP01"
)

func open(t testing.TB, api string) *adapter {
	t.Helper()
	settings := Settings{BotToken: " " + slacktest.BotToken + "\n", AppToken: slacktest.AppToken, APIURL: api}
	a, err := settings.Open(channel.Env{HTTP: channel.NewHTTPClient("test"), Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	return a.(*adapter)
}

// inbox hands a test what an adapter hears.
type inbox struct {
	heard   chan channel.Message
	ignored chan string
	ended   chan error
	// receive, if it is set, decides how Receive ends.
	receive func(context.Context, channel.Message) error
}

func (*inbox) Connected(channel.Account) {}

func (in *inbox) Ignore(reason, _ string) { in.ignored <- reason }

func (in *inbox) Receive(ctx context.Context, m channel.Message) error {
	in.heard <- m
	if in.receive != nil {
		return in.receive(ctx, m)
	}
	return nil
}

func listen(t *testing.T, a *adapter, receive func(context.Context, channel.Message) error) *inbox {
	in := &inbox{heard: make(chan channel.Message, 64), ignored: make(chan string, 64), ended: make(chan error, 1), receive: receive}
	go func() {
		defer close(in.ended)
		in.ended <- a.Listen(t.Context(), in)
	}()
	t.Cleanup(func() { _ = next(t, in.ended) })
	return in
}

func next[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(30 * time.Second):
		t.Fatalf("gave up waiting for a %T", value)
	}
	return value
}

// fate names what the hub makes of an error.
func fate(err error) string {
	switch fault, known := errors.AsType[*channel.Fault](err); {
	case err == nil:
		return "done"
	case !known:
		return "unknown"
	case fault.Final:
		return "refused"
	case fault.After > 0:
		return "after " + fault.After.String()
	}
	return "later"
}

// says checks that an error has some words, and no token.
func says(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "credential") {
		t.Errorf("got the error %v, want one with %q and no token", err, words)
	}
}

func TestOpenNamesTheBadKey(t *testing.T) {
	bot, app := slacktest.BotToken, slacktest.AppToken
	for _, c := range []struct {
		settings Settings
		want     string
	}{
		{Settings{}, "xoxb-"},
		{Settings{BotToken: app, AppToken: bot}, "xoxb-"},
		{Settings{BotToken: bot + "\nmore", AppToken: app}, "xoxb-"},
		{Settings{BotToken: bot, AppToken: bot}, "xapp-"},
		{Settings{BotToken: bot, AppToken: app, APIURL: "slack.com"}, "https://"},
	} {
		_, err := c.settings.Open(channel.Env{})
		says(t, err, c.want)
	}
}

func TestIDs(t *testing.T) {
	for _, c := range []struct {
		parse      func(string) (string, error)
		text, want string
	}{
		{person, owner, owner}, {person, "user:W012AB3CD", "W012AB3CD"}, {person, "walter", ""}, {person, room, ""},
		{group, room, room}, {group, "channel:G012AB3CD", "G012AB3CD"}, {group, "T012AB3CD", "T012AB3CD"}, {group, "#general", ""},
		{target, owner, "user:" + owner}, {target, room, "channel:" + room}, {target, "channel:slack-123", "channel:slack-123"},
		{target, "general", ""}, {target, "channel:", ""}, {target, "user:U1,U2", ""},
	} {
		if got, err := c.parse(c.text); got != c.want || (err == nil) != (c.want != "") {
			t.Errorf("%q: got %q and %v, want %q", c.text, got, err, c.want)
		}
	}
}
