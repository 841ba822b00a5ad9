package hub

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"reins/internal/core/run"
	"reins/internal/core/session"
)

const (
	// maxParallelChats is how many of a channel's chats are sent to at a time.
	maxParallelChats = 8
	// outboxBatch is how many chats' next messages are read from the outbox at a time.
	outboxBatch = 4 * maxParallelChats
)

// runOutbox sends the channel's outbox messages, one at a time for each chat. It sleeps until it is
// woken or a message is due. Once closing is closed, it returns as soon as no message is due.
func (c *managedChannel) runOutbox(ctx context.Context, closing <-chan struct{}) {
	busy := map[string]bool{} // the chats that have work in progress
	done := make(chan string)
	for {
		var messages []run.OutboxMessage
		var next time.Time
		err := c.hub.persist(ctx, func() (err error) {
			messages, err = c.hub.store.NextOutboxMessages(ctx, c.name, outboxBatch)
			return err
		})
		if err != nil && ctx.Err() == nil {
			c.log.Error("the outbox could not be read", "err", err)
			next = time.Now().Add(time.Minute)
		}
		for _, msg := range messages {
			if busy[msg.To] || len(busy) == maxParallelChats {
				continue
			}
			work, due := c.nextAction(msg)
			if work == nil {
				if next.IsZero() || due.Before(next) {
					next = due
				}
				continue
			}
			busy[msg.To] = true
			go func() {
				if err := work(ctx); err != nil && ctx.Err() == nil {
					c.log.Error("a delivery could not be recorded", "delivery", msg.ID, "err", err)
					time.Sleep(time.Second) // the message is still due, so avoid a busy loop
				}
				done <- msg.To
			}()
		}
		if closing == nil && len(busy) == 0 {
			return
		}
		var timer <-chan time.Time
		if !next.IsZero() {
			timer = time.After(time.Until(next))
		}
		select {
		case chat := <-done:
			delete(busy, chat)
		case <-closing:
			closing = nil
		case <-c.outboxWake:
		case <-timer:
		}
	}
}

// nextAction returns the work to do on an outbox message now, or else the time to check it again.
func (c *managedChannel) nextAction(msg run.OutboxMessage) (work func(context.Context) error, due time.Time) {
	fail := func(reason string) func(context.Context) error {
		return func(ctx context.Context) error { return c.markFailed(ctx, msg, reason) }
	}
	if msg.Damaged {
		return fail("the message is damaged in the database: discard it, and send it again"), due
	}
	if c.adapter == nil {
		return fail(c.errNotConfigured().Error()), due
	}
	expiry := msg.CreatedAt.Add(time.Duration(c.rules.MaxAge))
	if time.Now().After(expiry) {
		return fail(fmt.Sprintf("not sent within max_age (%s): %s", c.rules.MaxAge, cmp.Or(msg.Error, "the gateway was not running"))), due
	}
	if s := c.snapshot(); s.State != Connected {
		reason := s.notConnectedReason()
		if reason == "" || msg.Error == reason {
			return nil, expiry
		}
		msg.Error = reason
		return func(ctx context.Context) error { return c.save(ctx, msg) }, due
	}
	if msg.DueAt.After(expiry) {
		return nil, expiry
	} else if time.Now().Before(msg.DueAt) {
		return nil, msg.DueAt
	}
	return func(ctx context.Context) error { return c.deliver(ctx, msg) }, due
}

// switchAccount records the connected account before it may send. If the account has changed, all
// pending messages fail, so that none goes out under the wrong name.
func (c *managedChannel) switchAccount(ctx context.Context, account string) error {
	const key = "outbox account"
	previous, err := c.state.Get(ctx, key)
	if err != nil || previous == account {
		return err
	}
	reason := fmt.Sprintf("it waited for the account %s, and the channel is now %s: `reins channels retry` sends it from that", previous, account)
	for more := previous != ""; more; {
		messages, err := c.hub.store.NextOutboxMessages(ctx, c.name, outboxBatch)
		if err != nil {
			return err
		}
		for _, msg := range messages {
			if err := c.markFailed(ctx, msg, reason); err != nil {
				return err
			}
		}
		more = len(messages) > 0
	}
	return c.state.Set(ctx, key, account)
}

func (c *managedChannel) markFailed(ctx context.Context, msg run.OutboxMessage, reason string) error {
	msg.State = session.DeliveryFailed
	msg.Error = reason
	c.log.Warn("a delivery failed", "delivery", msg.ID, "err", reason)
	return c.save(ctx, msg)
}

// save stores a message's progress even while the gateway stops. Otherwise a post that has arrived
// would be sent again.
func (c *managedChannel) save(ctx context.Context, msg run.OutboxMessage) error {
	defer c.hub.notifyOutboxSaved()
	return c.hub.persist(ctx, func() error { return c.hub.store.SaveOutboxMessage(context.WithoutCancel(ctx), msg) })
}

// nextOutboxSave returns a channel that is closed when an outbox message is next saved.
func (h *Hub) nextOutboxSave() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.outboxSaved
}

func (h *Hub) notifyOutboxSaved() {
	h.mu.Lock()
	defer h.mu.Unlock()
	close(h.outboxSaved)
	h.outboxSaved = make(chan struct{})
}
