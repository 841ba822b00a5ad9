package slack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"reins/internal/ingress/channel"
	"reins/internal/ingress/channel/channeltest"
	"reins/internal/ingress/channel/slack/slacktest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func awaitUnacknowledged(t *testing.T, fake *slacktest.Fake, n int) {
	t.Helper()
	reinstest.Until(t, fmt.Sprint(n, " envelopes are unacknowledged"), func() bool { return fake.Unacknowledged() == n })
}

func TestSlowChatHoldsUpOnlyItself(t *testing.T) {
	fake := slacktest.New(t)
	release := make(chan struct{})
	in := listen(t, newAdapter(t, fake.URL), func(ctx context.Context, m channel.Message) error {
		if m.Text == "slow" {
			select {
			case <-release:
			case <-ctx.Done():
			}
		}
		return nil
	})
	fake.Deliver(channeltest.Incoming{ID: 1, From: owner, Text: "slow"})
	expect.Equal(t, "the first message", next(t, in.messages).Text, "slow")
	fake.Deliver(channeltest.Incoming{ID: 2, From: owner, Text: "behind"})
	fake.Deliver(channeltest.Incoming{ID: 3, From: guest, Text: "beside"})
	expect.Equal(t, "the second", next(t, in.messages).Text, "beside")
	awaitUnacknowledged(t, fake, 2)
	expect.Equal(t, "a ping's error", fake.Ping(t.Context()), nil)

	// Messages already received are finished before a reconnect.
	fake.Frame(`{"type":"disconnect","reason":"warning"}`)
	awaitUnacknowledged(t, fake, 2)
	close(release)
	expect.Equal(t, "the third", next(t, in.messages).Text, "behind")
	expect.Equal(t, "the end", next(t, in.ended), nil)
	awaitUnacknowledged(t, fake, 0)
}

func TestUnstoredMessageIsRedelivered(t *testing.T) {
	fake := slacktest.New(t)
	full := errors.New("the disk is full")
	a := newAdapter(t, fake.URL)
	fake.Deliver(channeltest.Incoming{ID: 1, From: owner, Text: "first"})
	fake.Deliver(channeltest.Incoming{ID: 2, From: owner, Text: "second"})
	in := listen(t, a, func(context.Context, channel.Message) error { return full })
	expect.Equal(t, "the end", next(t, in.ended), full)
	expect.Equal(t, "messages passed on", len(in.messages), 1)

	in = listen(t, a, nil)
	expect.Equal(t, "on the next connection", next(t, in.messages).Text+" "+next(t, in.messages).Text, "first second")
}

func TestBadFramesDoNotAffectOthers(t *testing.T) {
	fake := slacktest.New(t)
	fake.DeliverMalformed()
	fake.Frame(`{"type":"disconnect"}` + strings.Repeat(" ", channel.MaxEventBytes))
	fake.Deliver(channeltest.Incoming{ID: 1, From: owner, Text: "panic"})
	fake.Deliver(channeltest.Incoming{ID: 2, From: owner, Text: "fine"})
	in := listen(t, newAdapter(t, fake.URL), func(_ context.Context, m channel.Message) error {
		if m.Text == "panic" {
			panic("boom")
		}
		return nil
	})
	expect.Equal(t, "messages", next(t, in.messages).Text+" "+next(t, in.messages).Text, "panic fine")
	awaitUnacknowledged(t, fake, 0)
	expect.Equal(t, "ignored", len(in.ignored), 9)
	for range len(in.ignored) {
		expect.Equal(t, "the reason", <-in.ignored, channel.Malformed)
	}
}

func TestListenSaysWhatToDo(t *testing.T) {
	for _, c := range []struct {
		setUp       func(*slacktest.Fake)
		kind, words string
	}{
		{func(f *slacktest.Fake) { f.SetRevoked(true) }, "refused", "refused bot_token (token_revoked)"},
		{func(f *slacktest.Fake) { f.Withhold("connections:write") }, "refused", "app_token lacks the scope connections:write"},
		{func(f *slacktest.Fake) { f.SetOutage(true) }, "retry", "cannot reach Slack (HTTP 503"},
		{func(f *slacktest.Fake) { f.Frame(`{"type":"disconnect","reason":"link_disabled"}`) }, "unknown", "switch it on"},
		{func(f *slacktest.Fake) { f.Frame(`{"type":"disconnect","reason":"too_many_websockets"}`) }, "unknown", "stop any other program"},
	} {
		fake := slacktest.New(t)
		c.setUp(fake)
		err := next(t, listen(t, newAdapter(t, fake.URL), nil).ended)
		expectError(t, err, c.words)
		expect.Equal(t, c.words, errorKind(err), c.kind)
	}
}

// withSocket returns an adapter whose socket is served by the given handler.
func withSocket(t *testing.T, socket http.HandlerFunc) *adapter {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/link" {
			socket(w, r)
		} else {
			_, _ = fmt.Fprintf(w, `{"ok":true,"user_id":"U0REINS01","url":"ws://%s/link?ticket=credential"}`, r.Host)
		}
	}))
	t.Cleanup(server.Close)
	return newAdapter(t, server.URL)
}

func TestSilentConnectionIsDropped(t *testing.T) {
	a := withSocket(t, func(w http.ResponseWriter, r *http.Request) {
		if conn, err := websocket.Accept(w, r, nil); err == nil {
			_ = conn.Write(t.Context(), websocket.MessageText, []byte(`{"type":"hello"}`))
			<-t.Context().Done()
			_ = conn.CloseNow()
		}
	})
	a.pingInterval = 10 * time.Millisecond
	expectError(t, next(t, listen(t, a, nil).ended), "gone silent")
}

func TestFailedDialHidesTheTicket(t *testing.T) {
	a := withSocket(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	expectError(t, next(t, listen(t, a, nil).ended), "cannot reach Slack")
}
