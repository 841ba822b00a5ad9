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
	maxEchoes  = 64
)

// echo is something that was sent. Echoes are stored, since one may come after a restart.
type echo struct {
	Digest string    `json:"digest"`
	At     time.Time `json:"at"`
}

// echoDigest leaves out the chat, which may have been addressed by another of its names.
func echoDigest(text string) string { return stableID(strings.Join(strings.Fields(text), " ")) }

func (c *managedChannel) loadEchoes(ctx context.Context) (echoes []echo, err error) {
	note, err := c.state.Get(ctx, "echoes")
	if note != "" {
		err = json.Unmarshal([]byte(note), &echoes)
	}
	return echoes, err
}

// recordEcho comes before a send.
func (c *managedChannel) recordEcho(ctx context.Context, p channel.Post) error {
	if !c.traits.Echoes {
		return nil
	}
	if p.File != nil {
		p.Text = p.File.Name
	}
	c.echoMu.Lock()
	defer c.echoMu.Unlock()
	echoes, err := c.loadEchoes(ctx)
	if err != nil {
		return err
	}
	echoes = append(echoes[max(0, len(echoes)-maxEchoes):], echo{echoDigest(p.Text), run.Now()})
	return c.state.Set(ctx, "echoes", string(run.JSON(echoes)))
}

func (c *managedChannel) isEcho(ctx context.Context, m channel.Message) (bool, error) {
	if !c.traits.Echoes || len(m.Groups) > 0 {
		return false, nil
	}
	if m.Text == "" && len(m.Files) == 1 {
		m.Text = m.Files[0].Name
	}
	echoes, err := c.loadEchoes(ctx)
	digest := echoDigest(m.Text)
	return slices.ContainsFunc(echoes, func(e echo) bool { return e.Digest == digest && m.Time.Sub(e.At).Abs() < echoWindow }), err
}

// rateLimiter limits each chat's messages. It goes by the service's clock, so that
// what piled up during an outage is not taken for a flood.
type rateLimiter struct {
	perHour float64

	mu    sync.Mutex
	chats map[string]chatUsage
}

// chatUsage is one chat's account with the breaker.
type chatUsage struct {
	// latest keeps a message that comes out of order from setting the clock back.
	latest time.Time
	// paid is the time by which the messages so far are paid off.
	paid time.Time
}

func (r *rateLimiter) allow(chat string, at time.Time) bool {
	const credit, manyChats = time.Hour / 4, 4096
	r.mu.Lock()
	defer r.mu.Unlock()
	if now := time.Now(); at.After(now) {
		at = now
	}
	if r.chats == nil {
		r.chats = map[string]chatUsage{}
	} else if len(r.chats) > manyChats {
		maps.DeleteFunc(r.chats, func(_ string, t chatUsage) bool { return t.paid.Before(at) })
	}
	t := r.chats[chat]
	if at.After(t.latest) {
		t.latest = at
	}
	if t.paid.Before(t.latest) {
		t.paid = t.latest
	} else if t.paid.Sub(t.latest) >= credit {
		return false
	}
	t.paid = t.paid.Add(time.Duration(float64(time.Hour) / r.perHour))
	r.chats[chat] = t
	return true
}
