package discord

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/coder/websocket"

	"reins/internal/ingress/channel"
)

// saveDelay is how long the cursor may stay unsaved after events that are not addressed to the bot.
// After a crash, such events are merely delivered again.
const saveDelay = 30 * time.Second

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
	connCtx, disconnect := context.WithCancelCause(ctx)
	defer disconnect(nil)
	defer s.close()

	tasks.Go(func() { disconnect(s.heartbeatLoop(connCtx)) })
	tasks.Go(func() {
		defer close(s.events)
		defer close(s.presses)
		disconnect(s.readLoop(connCtx))
	})
	// Presses are acknowledged at once, because their turn in the queue may be behind a download.
	// That loses nothing: only the sequence number tells Discord that an event was received.
	tasks.Go(func() {
		for p := range s.presses {
			a.acknowledgePress(connCtx, p)
		}
	})

	// Events that were already read are handled even after the connection ends, because the session
	// may have ended too.
	err = a.handleEvents(ctx, in, s.events)
	if err == nil {
		err = a.handleDisconnect(context.Cause(connCtx))
	}
	saveCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	saveErr := a.cursor.save(saveCtx)
	return cmp.Or(err, saveErr)
}

// handleEvents handles events in order until the channel is closed.
func (a *adapter) handleEvents(ctx context.Context, in channel.Inbox, events <-chan event) error {
	var saveDue <-chan time.Time
	connected := false
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-saveDue:
			saveDue = nil
			if err := a.cursor.save(ctx); err != nil {
				return err
			}
		case e, open := <-events:
			if !open {
				return nil
			}
			// A resumed session starts with the missed events, not with READY.
			if e.name == "READY" || !connected && e.seq > 0 && a.cursor.Session != "" {
				if err := a.handleConnected(ctx, in, e); err != nil {
					return err
				}
				connected = true
			}
			if !connected {
				in.Ignore(channel.Malformed, e.name)
			} else if err := a.handleEvent(ctx, in, e); err != nil {
				return err
			}
			if saveDue == nil && a.cursor.Seq != a.cursor.savedSeq.Load() {
				saveDue = time.After(saveDelay)
			}
		}
	}
}

// handleConnected runs at a connection's first event. It stores a new session, reports the
// connection, and fetches missed direct messages.
func (a *adapter) handleConnected(ctx context.Context, in channel.Inbox, e event) error {
	if e.name == "READY" {
		if e.ready == nil {
			return errors.New("the gateway named no session or no bot: check channels.discord.api_url")
		}
		a.cursor.startSession(*e.ready, e.seq)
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

func (a *adapter) handleEvent(ctx context.Context, in channel.Inbox, e event) (err error) {
	var addressed bool
	switch {
	case e.ignoreReason != "":
		in.Ignore(e.ignoreReason, e.name)
	case e.message != nil:
		addressed, err = a.receive(ctx, in, e.message)
	case e.press != nil:
		addressed, err = a.receive(ctx, in, e.press.message())
	}
	if err != nil {
		return err
	}
	a.lookupFailures = 0
	if e.seq > 0 {
		a.cursor.Seq = e.seq
	}
	if addressed {
		return a.cursor.save(ctx)
	}
	return nil
}

// handleDisconnect turns the cause of a disconnect into Listen's result, and forgets the session if
// it cannot be resumed.
func (a *adapter) handleDisconnect(err error) error {
	switch code := websocket.CloseStatus(err); {
	case errors.Is(err, errReconnect):
		return nil
	case errors.Is(err, errInvalidSession), code == 4003, code == 4007, code == 4009:
		if a.cursor.Session == "" {
			return errors.New("no session was granted: check that no other program keeps logging in with this token")
		}
		a.log.Warn("the session cannot be resumed: what was said in servers while the bot was away is missed")
		a.cursor.Session = ""
		return nil
	case code == 4004:
		return channel.Refused("close code 4004: %w", errToken)
	case code == 4014:
		return channel.Refused("close code 4014: the bot may not read messages: " +
			"turn on Message Content Intent on the Bot page of the Discord Developer Portal, and restart the gateway")
	case code == 4011:
		return channel.Refused("close code 4011: the bot is in too many servers for one connection: give Reins a bot of its own")
	case code == 4010, code == 4012, code == 4013:
		return channel.Refused("close code %d: Discord no longer takes this way of connecting: update Reins", code)
	case code == 4008:
		return channel.Retryable(time.Minute, "close code 4008: Discord's gateway asks for a pause")
	}
	return fmt.Errorf("the connection to Discord was lost, and will be resumed: %w", err)
}
