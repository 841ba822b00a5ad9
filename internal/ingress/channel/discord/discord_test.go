package discord

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"reins/internal/ingress/channel"
	"reins/internal/ingress/channel/channeltest"
	fake "reins/internal/ingress/channel/discord/discordtest"
	"reins/internal/testkit/expect"
)

// bench is an adapter on a fake. It is the adapter's Inbox and Notes too.
type bench struct {
	*fake.Fake
	*adapter
	t *testing.T
	// take, if set, decides what Receive returns.
	take func(context.Context, channel.Message) error

	connected chan channel.Account
	messages  chan channel.Message

	mu      sync.Mutex
	note    string
	writes  int
	ignored []string
}

func newBench(t *testing.T, opts fake.Options) *bench {
	t.Parallel()
	b := &bench{Fake: fake.New(t, opts), t: t, connected: make(chan channel.Account, 100), messages: make(chan channel.Message, 1000)}
	b.restart(fake.Token)
	return b
}

// restart makes a new adapter, which has only the notes of the last.
func (b *bench) restart(token string) {
	a, err := Settings{Token: token, APIURL: b.URL}.Open(channel.Env{HTTP: channel.NewHTTPClient("test"), State: b, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		b.t.Fatal(err)
	}
	b.adapter = a.(*adapter)
}

// listen returns once the adapter is connected. Listen's result comes on ended.
func (b *bench) listen() (ended <-chan error, stop func()) {
	b.t.Helper()
	ctx, cancel := context.WithCancel(b.t.Context())
	result, done := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(done)
		result <- b.Listen(ctx, b)
	}()
	stop = func() {
		cancel()
		<-done
	}
	b.t.Cleanup(stop)
	next(b.t, b.connected)
	return result, stop
}

func (b *bench) Connected(a channel.Account) { b.connected <- a }

func (b *bench) Receive(ctx context.Context, m channel.Message) error {
	b.messages <- m
	if b.take != nil {
		return b.take(ctx, m)
	}
	return nil
}

func (b *bench) Ignore(reason, _ string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ignored = append(b.ignored, reason)
}

func (b *bench) Get(context.Context, string) (string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.note, nil
}

func (b *bench) Set(_ context.Context, _, note string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.note = note
	b.writes++
	return nil
}

func (b *bench) say(id int, text string) {
	b.Say(channeltest.Incoming{ID: id, From: fake.Owner, Text: text})
}

func (b *bench) expect(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		expect.Equal(b.t, "the next message", next(b.t, b.messages).Text, text)
	}
}

const patience = 30 * time.Second

func next[T any](t *testing.T, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(patience):
		t.Fatal("nothing came")
	}
	return v
}

func until(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !ok(); <-time.After(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// fails checks an error's words and its kind: nil, unsure, later or final.
func fails(t *testing.T, err error, kind, words string) {
	t.Helper()
	got := "unsure"
	if f, known := errors.AsType[*channel.Fault](err); known {
		got = map[bool]string{true: "final", false: "later"}[f.Final]
	} else if err == nil {
		got = "nil"
	}
	if text := fmt.Sprint(err); got != kind || !strings.Contains(text, words) || strings.Contains(text, fake.Token) {
		t.Errorf("got %s: %v; want %s: %s", got, err, kind, words)
	}
}

func TestSettings(t *testing.T) {
	for _, c := range []struct{ token, url, want string }{
		{" \n", "", "token"},
		{"two " + fake.Token, "", "one word"},
		{fake.Token, "127.0.0.1", "api_url"},
		{fake.Token, "http://127.0.0.1/api/v10/", "version"},
	} {
		_, err := Settings{Token: c.token, APIURL: c.url}.Open(channel.Env{})
		fails(t, err, "unsure", c.want)
	}
	expect.Equal(t, "a pasted token", slices.Equal(Settings{Token: " Bot abc\n"}.Secrets(), []string{"abc"}), true)
}

func TestIDs(t *testing.T) {
	for text, want := range map[string][3]string{ // as a person, a group and a target
		"123":            {"123", "123", ""},
		"user:123":       {"123", "", "user:123"},
		"channel:123":    {"", "123", "channel:123"},
		"channel:../123": {},
		"user:name":      {},
		"#general":       {},
		"":               {},
	} {
		for i, parse := range []func(string) (string, error){person, group, target} {
			if got, err := parse(text); got != want[i] || (err == nil) != (got != "") {
				t.Errorf("%q, form %d: got %q, %v", text, i, got, err)
			}
		}
	}
}
