package discord

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/coder/websocket"

	"reins/internal/ingress/channel"
)

// saveAfter is how long events that are not meant for the bot may go unrecorded.
// After a crash they only come again.
const saveAfter = 30 * time.Second

// Listen implements channel.Adapter.
func (a *adapter) Listen(ctx context.Context, in channel.Inbox) (err error) {
	if a.cursor == nil {
		a.cursor, err = a.loadCursor(ctx)
		if err != nil {
			return err
		}
	}
	s, err := a.connect(ctx)
	if err != nil {
		return err
	}
	var tasks sync.WaitGroup
	defer tasks.Wait()
	life, hangUp := context.WithCancelCause(ctx)
	defer hangUp(nil)
	defer s.close()

	tasks.Go(func() { hangUp(s.beat(life)) })
	tasks.Go(func() {
		defer close(s.events)
		defer close(s.presses)
		hangUp(s.read(life))
	})
	// A press is answered ahead of its turn, which may be behind a download. It is
	// the sequence number that tells Discord of its arrival.
	tasks.Go(func() {
		for p := range s.presses {
			a.answer(life, p)
		}
	})

	// What has been read is dealt with even if the connection has ended, since the
	// session may have ended with it.
	err = a.work(ctx, in, s.events)
	if err == nil {
		err = a.explain(context.Cause(life))
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if unsaved := a.cursor.save(last); err == nil {
		return unsaved
	}
	return err
}

// work deals with events, in order, until there are no more.
func (a *adapter) work(ctx context.Context, in channel.Inbox, events <-chan event) error {
	var due <-chan time.Time
	for connected := false; ; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-due:
			due = nil
			if err := a.cursor.save(ctx); err != nil {
				return err
			}
		case e, open := <-events:
			if !open {
				return nil
			}
			// A resumed session begins with what was missed, and not with a greeting.
			if e.name == "READY" || !connected && e.seq > 0 && a.cursor.Session != "" {
				if err := a.greet(ctx, in, e); err != nil {
					return err
				}
				connected = true
			}
			if !connected {
				in.Ignore(channel.Malformed, e.name)
			} else if err := a.handle(ctx, in, e); err != nil {
				return err
			}
			if due == nil && a.cursor.Seq != a.cursor.kept.Load() {
				due = time.After(saveAfter)
			}
		}
	}
}

// greet takes up a session at a connection's first event.
func (a *adapter) greet(ctx context.Context, in channel.Inbox, e event) error {
	if e.name == "READY" {
		if e.ready == nil {
			return errors.New("the gateway named no session or no bot: check channels.discord.api_url")
		}
		a.cursor.begin(*e.ready, e.seq)
		if err := a.cursor.save(ctx); err != nil {
			return err
		}
	}
	in.Connected(channel.Account{ID: a.cursor.Bot.ID, Name: a.cursor.Bot.Username})
	if a.cursor.Behind {
		return a.catchUp(ctx, in)
	}
	return nil
}

func (a *adapter) handle(ctx context.Context, in channel.Inbox, e event) (err error) {
	var meant bool
	switch {
	case e.ignored != "":
		in.Ignore(e.ignored, e.name)
	case e.message != nil:
		meant, err = a.receive(ctx, in, e.message)
	case e.press != nil:
		meant, err = a.receive(ctx, in, e.press.message())
	}
	if err != nil {
		return err
	}
	a.setbacks = 0
	if e.seq > 0 {
		a.cursor.Seq = e.seq
	}
	if meant {
		return a.cursor.save(ctx)
	}
	return nil
}

// explain says why a connection ended, and forgets a session that ended with it.
func (a *adapter) explain(err error) error {
	switch code := websocket.CloseStatus(err); {
	case errors.Is(err, errReconnect):
		return nil
	case errors.Is(err, errInvalidSession), code == 4003, code == 4007, code == 4009:
		if a.cursor.Session == "" {
			return errors.New("no session was granted: check that no other program keeps logging in with this token")
		}
		a.env.Log.Warn("the session cannot be resumed: what was said in servers while the bot was away is missed")
		a.cursor.Session = ""
		return nil
	case code == 4004:
		return channel.Refused("close code 4004: %w", errToken)
	case code == 4014:
		return channel.Refused("close code 4014: the bot may not read messages: turn on Message Content Intent on the Bot page of the Discord Developer Portal, and restart the gateway")
	case code == 4011:
		return channel.Refused("close code 4011: the bot is in too many servers for one connection: give Reins a bot of its own")
	case code == 4010, code == 4012, code == 4013:
		return channel.Refused("close code %d: Discord no longer takes this way of connecting: update Reins", code)
	case code == 4008:
		return channel.Retryable(time.Minute, "close code 4008: Discord's gateway asks for a pause")
	}
	return fmt.Errorf("the connection to Discord was lost, and will be resumed: %w", err)
}
