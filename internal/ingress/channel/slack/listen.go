package slack

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/coder/websocket"

	"reins/internal/base/wake"
	"reins/internal/core/run"
	"reins/internal/ingress/channel"
)

const (
	connectTimeout = 30 * time.Second
	// drainTimeout is how long messages already received may take once their connection is ending.
	// Slack redelivers any that are not acknowledged by then.
	drainTimeout = 5 * time.Second
)

// listener is one Socket Mode connection.
//
// The library's client is not used, because it always reconnects by itself, and drops an envelope
// that it cannot parse without acknowledging it.
type listener struct {
	translator
	conn *websocket.Conn
	in   channel.Inbox
}

// Listen implements channel.Adapter.
func (a *adapter) Listen(ctx context.Context, in channel.Inbox) error {
	l := &listener{translator: translator{adapter: a}, in: in}
	first, err := l.connect(ctx)
	if l.conn != nil {
		defer func() { _ = l.conn.CloseNow() }()
	}
	switch {
	case err != nil:
		return err
	case first.Type == "disconnect":
		return disconnectError(first.Reason)
	case first.Type != "hello":
		return errors.New("the socket did not begin with Slack's hello: check api_url")
	case first.Connections > 1:
		a.log.Warn("the app has other connections, and Slack gives each event to only one: stop any other program that uses it",
			"connections", first.Connections)
	}
	in.Connected(channel.Account{ID: l.self.UserID, Name: l.self.User})
	return l.serve(ctx)
}

// connect checks both tokens, dials, and returns the first frame.
func (l *listener) connect(ctx context.Context) (first envelope, err error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	self, err := l.api.AuthTestContext(ctx)
	if err == nil && !isUserID(self.UserID) {
		err = errors.New("the answer names no user")
	}
	if err != nil {
		return first, connectError("bot_token", err)
	}
	l.self = *self
	_, address, err := l.api.StartSocketModeContext(ctx)
	if err == nil {
		l.conn, _, err = websocket.Dial(ctx, address, &websocket.DialOptions{HTTPClient: l.http})
	}
	if err == nil {
		l.conn.SetReadLimit(-1) // channel.ReadFrame enforces a limit without closing the connection
		first, err = l.readEnvelope(ctx)
	}
	if err != nil {
		return first, connectError("app_token", channel.WithoutURL(err)) // the URL contains a credential
	}
	return first, nil
}

// disconnectError returns the error for a disconnect frame's reason, or nil for the routine
// reconnect that Slack requests every few hours.
func disconnectError(reason string) error {
	switch reason {
	case "link_disabled":
		return errors.New("the app has Socket Mode switched off: switch it on in the app's settings")
	case "too_many_websockets":
		return errors.New("the app has too many connections: stop any other program that uses it")
	}
	return nil
}

// serve handles envelopes until the connection ends. Each chat has its own queue, so the socket
// keeps reading and answering pings while a chat waits for a file.
func (l *listener) serve(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	var pinging sync.WaitGroup
	defer pinging.Wait()
	defer stop(nil)
	pinging.Go(func() { stop(l.pingLoop(ctx)) })

	chats := channel.NewChatQueue()
	defer func() {
		timeout := time.AfterFunc(drainTimeout, func() { stop(nil) })
		defer timeout.Stop()
		chats.Wait()
	}()
	for {
		env, err := l.readEnvelope(ctx)
		switch {
		case err != nil:
			return cmp.Or(context.Cause(ctx), fmt.Errorf("the connection to Slack broke: %w", err))
		case env.Type == "disconnect":
			return disconnectError(env.Reason)
		}
		e, reason := env.event()
		if reason != "" {
			l.in.Ignore(reason, cmp.Or(e.Subtype, e.Type, env.Type, env.ID))
			l.acknowledge(ctx, env.ID)
			continue
		}
		id := env.ID
		chats.Go(ctx, e.Channel, func() {
			if err := channel.IgnoreOnPanic(l.in, e.id, func() error { return l.receive(ctx, e) }); err != nil {
				stop(err)
				return
			}
			l.acknowledge(ctx, id)
		})
	}
}

// readEnvelope returns the next frame. Type is empty if the frame is too large or is not an
// envelope.
func (l *listener) readEnvelope(ctx context.Context) (env envelope, err error) {
	data, err := channel.ReadFrame(ctx, l.conn)
	if len(data) == channel.MaxEventBytes || json.Unmarshal(data, &env) != nil {
		env.Type = ""
	}
	return env, err
}

// receive passes an event to the inbox.
func (l *listener) receive(ctx context.Context, e event) error {
	m := l.translate(ctx, e)
	if ctx.Err() != nil {
		return context.Cause(ctx) // the lookups were cut short, so the message may lack its files
	}
	return l.in.Receive(ctx, m)
}

// acknowledge tells Slack not to redeliver an envelope. It ignores a write error, because the next
// read fails too.
func (l *listener) acknowledge(ctx context.Context, id string) {
	if id == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_ = l.conn.Write(ctx, websocket.MessageText, run.JSON(struct {
		ID string `json:"envelope_id"`
	}{id}))
}

// pingLoop pings Slack until ctx ends, and returns an error if Slack stops answering.
func (l *listener) pingLoop(ctx context.Context) error {
	for wake.Sleep(ctx, l.pingInterval, nil) == nil {
		pingCtx, cancel := context.WithTimeout(ctx, l.pingInterval)
		err := l.conn.Ping(pingCtx)
		cancel()
		if err != nil {
			return errors.New("the connection to Slack has gone silent: check the network")
		}
	}
	return nil
}
