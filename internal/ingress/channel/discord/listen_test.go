package discord

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bwmarrin/discordgo"

	"reins/internal/ingress/channel"
	"reins/internal/ingress/channel/channeltest"
	fake "reins/internal/ingress/channel/discord/discordtest"
	"reins/internal/testkit/expect"
)

func TestAMessageComesAgainUntilItIsStored(t *testing.T) {
	b := newBench(t, fake.Options{})
	fail := make(chan error)
	b.take = func(context.Context, channel.Message) error { return <-fail }
	ended, _ := b.listen()
	b.say(1, "one")
	b.say(2, "two")
	b.expect("one")
	b.Frame(`{"op":1}`)
	until(t, "a heartbeat comes on request", func() bool { return b.Counts().Acknowledged > 0 })
	fail <- errors.New("the disk is full")
	fails(t, next(t, ended), "unsure", "the disk is full")

	close(fail)
	b.restart(fake.Token)
	b.listen()
	b.expect("one", "two")
	expect.Equal(t, "logins", b.Counts().Logins, 1)
}

func TestTheConnectionLivesWhileReceiveBlocks(t *testing.T) {
	b := newBench(t, fake.Options{Heartbeat: 400 * time.Millisecond})
	gate := make(chan struct{})
	b.take = func(ctx context.Context, _ channel.Message) error {
		select {
		case <-gate:
		case <-ctx.Done():
		}
		return nil
	}
	b.listen()
	b.say(1, "slow")
	b.Press(fake.Owner, channeltest.Sent{Buttons: map[string]string{"Yes": "/approve"}}, "Yes")
	until(t, "the press is answered", func() bool { return b.Counts().Answered == 1 })
	for i := range 2 * backlog {
		b.say(i+2, fmt.Sprint(i))
	}
	beats := b.Counts().Heartbeats
	until(t, "heartbeats go on with their answers unread", func() bool { return b.Counts().Heartbeats >= beats+3 })
	close(gate)
	b.expect("slow", "/approve")
	for i := range 2 * backlog {
		b.expect(fmt.Sprint(i))
	}
}

func TestZombie(t *testing.T) {
	b := newBench(t, fake.Options{Heartbeat: 300 * time.Millisecond})
	ended, _ := b.listen()
	b.Deafen()
	fails(t, next(t, ended), "unsure", "heartbeat")
	b.listen()
	expect.Equal(t, "resumes", b.Counts().Resumes, 1)
}

func TestEndings(t *testing.T) {
	for _, c := range []struct {
		code               int
		frame, kind, words string
		resumes            bool
	}{
		{frame: `{"op":7,"d":null}`, kind: "nil", resumes: true},
		{frame: `{"op":9,"d":true}`, kind: "nil", resumes: true},
		{frame: `{"op":9,"d":false}`, kind: "nil"},
		{code: 4000, kind: "unsure", words: "4000", resumes: true},
		{code: 4004, kind: "final", words: "Reset Token", resumes: true},
		{code: 4007, kind: "nil"},
		{code: 4008, kind: "later", words: "pause", resumes: true},
		{code: 4009, kind: "nil"},
		{code: 4013, kind: "final", words: "update", resumes: true},
		{code: 4014, kind: "final", words: "Message Content Intent", resumes: true},
	} {
		t.Run(fmt.Sprint(c.code, c.frame), func(t *testing.T) {
			b := newBench(t, fake.Options{})
			ended, _ := b.listen()
			b.say(1, "last words")
			if c.code != 0 {
				b.CloseWith(c.code)
			} else {
				b.Frame(c.frame)
			}
			fails(t, next(t, ended), c.kind, c.words)
			b.expect("last words")
			expect.Equal(t, "the session is kept", strings.Contains(b.note, "session-1"), c.resumes)
		})
	}
}

func TestChatterIsNotWrittenDown(t *testing.T) {
	b := newBench(t, fake.Options{})
	_, stop := b.listen()
	for i := range 20 {
		b.Dispatch("CHANNEL_UPDATE", fake.Object{})
		b.Say(channeltest.Incoming{ID: i, From: fake.Guest, Group: fake.Group, Text: "chatter"})
		b.expect("chatter")
	}
	stop()
	expect.Equal(t, "writes, at the start and the end", b.writes, 2)
	expect.Equal(t, "the token is in the note", strings.Contains(b.note, fake.Token), false)
}

func TestAnotherTokenDoesNotResume(t *testing.T) {
	b := newBench(t, fake.Options{})
	_, stop := b.listen()
	stop()
	b.restart("another")
	fails(t, b.Listen(t.Context(), b), "final", "HTTP 401")
}

func TestResumeWhenTheSessionsHostIsNoUse(t *testing.T) {
	b := newBench(t, fake.Options{})
	_, stop := b.listen()
	stop()
	b.cursor.URL += "/gone"
	b.say(1, "meanwhile")
	b.listen()
	b.expect("meanwhile")
	expect.Equal(t, "logins", b.Counts().Logins, 1)
}

// failing answers the requests whose path has some text with a 500, while it is on.
func failing(on *atomic.Bool, path string) fake.Options {
	return fake.Options{Intercept: func(w http.ResponseWriter, r *http.Request) bool {
		fail := on.Load() && strings.Contains(r.URL.Path, path)
		if fail {
			w.WriteHeader(http.StatusInternalServerError)
		}
		return fail
	}}
}

func TestCatchUp(t *testing.T) {
	var broken atomic.Bool
	b := newBench(t, failing(&broken, "/messages"))
	_, stop := b.listen()
	b.say(1, "before")
	b.expect("before")
	stop()
	b.Expire()
	b.say(2, "first")
	b.Say(channeltest.Incoming{ID: 3, From: fake.Owner, Text: "a reply", Own: true})
	b.say(4, "second")
	fails(t, b.Listen(t.Context(), b), "nil", "")

	// The gap is not forgotten over a failure and a restart.
	broken.Store(true)
	b.restart(fake.Token)
	ended, _ := b.listen()
	fails(t, next(t, ended), "later", "500")
	broken.Store(false)
	b.restart(fake.Token)
	b.listen()
	b.say(5, "live")
	b.expect("first", "second", "live")
}

func TestAFailedLookUpIsRepeatedButNotForEver(t *testing.T) {
	var broken atomic.Bool
	broken.Store(true)
	b := newBench(t, failing(&broken, fake.Other))
	b.Say(channeltest.Incoming{ID: 1, From: fake.Guest, Group: fake.Deleted, Text: "deleted", Mention: true})
	b.Say(channeltest.Incoming{ID: 2, From: fake.Guest, Group: fake.Other, Text: "stuck", Mention: true})
	b.say(3, "behind")
	for range maxSetbacks {
		ended, _ := b.listen()
		fails(t, next(t, ended), "later", "500")
	}
	_, stop := b.listen()
	b.expect("behind")
	stop()
	expect.Equal(t, "ignored", strings.Join(b.ignored, "|"), unreadable+"|"+unreadable)
}

func TestAHugeFrameIsSkipped(t *testing.T) {
	b := newBench(t, fake.Options{})
	_, stop := b.listen()
	b.Frame(strings.Repeat("x", channel.MaxEventBytes+10))
	b.say(1, "after")
	b.expect("after")
	stop()
	expect.Equal(t, "ignored", strings.Join(b.ignored, "|"), channel.Malformed)
}

func TestLoginsAreRationed(t *testing.T) {
	b := newBench(t, fake.Options{LoginsUsed: 995})
	fails(t, b.Listen(t.Context(), b), "later", "today's logins")
	expect.Equal(t, "logins", b.Counts().Logins, 0)

	for _, c := range []struct {
		remaining  int
		since, gap time.Duration
	}{{900, time.Second, 4 * time.Second}, {900, time.Minute, 0}, {60, time.Minute, 9 * time.Minute}} {
		var gap time.Duration
		limit := discordgo.SessionInformation{Total: 1000, Remaining: c.remaining, ResetAfter: 10 * 3600 * 1000}
		if f, ok := errors.AsType[*channel.Fault](mayLogIn(limit, c.since)); ok {
			gap = f.After
		}
		expect.Equal(t, fmt.Sprint("the wait with ", c.remaining, " left"), gap, c.gap)
	}
}

func TestTheTokenGoesToNoOtherGateway(t *testing.T) {
	other := fake.New(t, fake.Options{})
	b := newBench(t, fake.Options{Intercept: func(w http.ResponseWriter, _ *http.Request) bool {
		_, _ = fmt.Fprintf(w, `{"url":%q}`, strings.NewReplacer("http", "ws", "/api", "/gateway").Replace(other.URL))
		return true
	}})
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	fails(t, b.Listen(ctx, b), "final", "not given the token")
	expect.Equal(t, "logins elsewhere", other.Counts().Logins, 0)
}
