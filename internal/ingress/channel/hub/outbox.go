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
	// maxCouriers is how many of a channel's chats are sent to at a time.
	maxCouriers = 8
	// lookAhead is how many chats' letters are read at a time.
	lookAhead = 4 * maxCouriers
)

// runOutbox works through the channel's part of the outbox. It sleeps until there
// is news or a letter is due. Once closing is closed, it returns when none is.
func (l *link) runOutbox(ctx context.Context, closing <-chan struct{}) {
	busy, done := map[string]bool{}, make(chan string) // by chat
	for {
		var letters []run.OutboxMessage
		var next time.Time
		err := l.hub.persist(ctx, func() (err error) {
			letters, err = l.hub.store.NextOutboxMessages(ctx, l.name, lookAhead)
			return err
		})
		if err != nil && ctx.Err() == nil {
			l.log.Error("the outbox could not be read", "err", err)
			next = time.Now().Add(time.Minute)
		}
		for _, letter := range letters {
			if busy[letter.To] || len(busy) == maxCouriers {
				continue
			}
			work, due := l.plan(letter)
			if work == nil {
				if next.IsZero() || due.Before(next) {
					next = due
				}
				continue
			}
			busy[letter.To] = true
			go func() {
				if err := work(ctx); err != nil && ctx.Err() == nil {
					l.log.Error("a delivery could not be recorded", "delivery", letter.ID, "err", err)
					time.Sleep(time.Second) // it is still due
				}
				done <- letter.To
			}()
		}
		if closing == nil && len(busy) == 0 {
			return
		}
		var alarm <-chan time.Time
		if !next.IsZero() {
			alarm = time.After(time.Until(next))
		}
		select {
		case chat := <-done:
			delete(busy, chat)
		case <-closing:
			closing = nil
		case <-l.wakeUp:
		case <-alarm:
		}
	}
}

// plan returns what is to be done about a letter now, or else when to look again.
func (l *link) plan(letter run.OutboxMessage) (work func(context.Context) error, due time.Time) {
	fail := func(why string) func(context.Context) error {
		return func(ctx context.Context) error { return l.fail(ctx, letter, why) }
	}
	if l.adapter == nil {
		return fail(l.errOff().Error()), due
	}
	expiry := letter.CreatedAt.Add(time.Duration(l.rules.MaxAge))
	if time.Now().After(expiry) {
		return fail(fmt.Sprintf("not sent within max_age (%s): %s", l.rules.MaxAge, cmp.Or(letter.Error, "the gateway was not running"))), due
	}
	if s := l.snapshot(); s.State != Connected {
		why := s.absence()
		if why == "" || letter.Error == why {
			return nil, expiry
		}
		letter.Error = why
		return func(ctx context.Context) error { return l.save(ctx, letter) }, due
	}
	if letter.DueAt.After(expiry) {
		return nil, expiry
	} else if time.Now().Before(letter.DueAt) {
		return nil, letter.DueAt
	}
	return func(ctx context.Context) error { return l.deliver(ctx, letter) }, due
}

// handOver gives the outbox to an account, before that may send. What waited while
// the channel was another's fails, so that nothing goes out in the wrong name.
func (l *link) handOver(ctx context.Context, account string) error {
	const note = "outbox account"
	was, err := l.notes.Get(ctx, note)
	if err != nil || was == account {
		return err
	}
	why := fmt.Sprintf("it waited for the account %s, and the channel is now %s: `reins channels retry` sends it from that", was, account)
	for more := was != ""; more; {
		letters, err := l.hub.store.NextOutboxMessages(ctx, l.name, lookAhead)
		if err != nil {
			return err
		}
		for _, letter := range letters {
			if err := l.fail(ctx, letter, why); err != nil {
				return err
			}
		}
		more = len(letters) > 0
	}
	return l.notes.Set(ctx, note, account)
}

func (l *link) fail(ctx context.Context, letter run.OutboxMessage, why string) error {
	letter.State, letter.Error = session.DeliveryFailed, why
	l.log.Warn("a delivery failed", "delivery", letter.ID, "err", why)
	return l.save(ctx, letter)
}

// save records what is known of a letter even as the gateway stops, since
// otherwise a message that has arrived would be sent again.
func (l *link) save(ctx context.Context, letter run.OutboxMessage) error {
	h := l.hub
	err := h.persist(ctx, func() error { return h.store.SaveOutboxMessage(context.WithoutCancel(ctx), letter) })
	h.lettersChanged()
	return err
}

func (h *Hub) lettersChanged() {
	h.mu.Lock()
	defer h.mu.Unlock()
	close(h.changed)
	h.changed = make(chan struct{})
}
