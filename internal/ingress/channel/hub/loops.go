package hub

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"reins/internal/core/run"
	"reins/internal/ingress/channel"
)

// Two things keep the agent from talking to itself, or to another bot, for ever.
// An echo of what it sent is ignored, and a breaker stops whatever slips by.

const (
	// echoWindow is how far apart a send and its echo may be, by their clocks.
	echoWindow = time.Minute
	keptEchoes = 64
)

// echo is something that was sent. Echoes are stored, since one may come after a restart.
type echo struct {
	Digest string    `json:"digest"`
	At     time.Time `json:"at"`
}

// echoDigest leaves out the chat, which may have been addressed by another of its names.
func echoDigest(text string) string { return letterID(strings.Join(strings.Fields(text), " ")) }

func (l *link) echoes(ctx context.Context) (echoes []echo, err error) {
	note, err := l.notes.Get(ctx, "echoes")
	if note != "" {
		err = json.Unmarshal([]byte(note), &echoes)
	}
	return echoes, err
}

// expectEcho comes before a send.
func (l *link) expectEcho(ctx context.Context, p channel.Post) error {
	if !l.traits.Echoes {
		return nil
	}
	if p.File != nil {
		p.Text = p.File.Name
	}
	l.echoing.Lock()
	defer l.echoing.Unlock()
	echoes, err := l.echoes(ctx)
	if err != nil {
		return err
	}
	echoes = append(echoes[max(0, len(echoes)-keptEchoes):], echo{echoDigest(p.Text), run.Now()})
	return l.notes.Set(ctx, "echoes", string(run.JSON(echoes)))
}

func (l *link) isEcho(ctx context.Context, m channel.Message) (bool, error) {
	if !l.traits.Echoes || len(m.Groups) > 0 {
		return false, nil
	}
	if m.Text == "" && len(m.Files) == 1 {
		m.Text = m.Files[0].Name
	}
	echoes, err := l.echoes(ctx)
	digest := echoDigest(m.Text)
	return slices.ContainsFunc(echoes, func(e echo) bool { return e.Digest == digest && m.Time.Sub(e.At).Abs() < echoWindow }), err
}

// breaker limits each chat's messages. It goes by the service's clock, so that
// what piled up during an outage is not taken for a flood.
type breaker struct {
	perHour float64

	mu    sync.Mutex
	chats map[string]tab
}

// tab is one chat's account with the breaker.
type tab struct {
	// latest keeps a message that comes out of order from setting the clock back.
	latest time.Time
	// paid is the time by which the messages so far are paid off.
	paid time.Time
}

func (b *breaker) allows(chat string, at time.Time) bool {
	const credit, manyChats = time.Hour / 4, 4096
	b.mu.Lock()
	defer b.mu.Unlock()
	if now := time.Now(); at.After(now) {
		at = now
	}
	if b.chats == nil {
		b.chats = map[string]tab{}
	} else if len(b.chats) > manyChats {
		maps.DeleteFunc(b.chats, func(_ string, t tab) bool { return t.paid.Before(at) })
	}
	t := b.chats[chat]
	if at.After(t.latest) {
		t.latest = at
	}
	if t.paid.Before(t.latest) {
		t.paid = t.latest
	} else if t.paid.Sub(t.latest) >= credit {
		return false
	}
	t.paid = t.paid.Add(time.Duration(float64(time.Hour) / b.perHour))
	b.chats[chat] = t
	return true
}
