package slack

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"sync"
	"time"

	"github.com/coder/websocket"

	"reins/internal/base/wake"
	"reins/internal/core/run"
	"reins/internal/ingress/channel"
)

const (
	connectTimeout = 30 * time.Second
	// grace is how long the messages in hand may take once their connection is
	// ending. Slack offers the rest again.
	grace = 5 * time.Second
)

// socket is one Socket Mode connection.
//
// The library's own client is not used for it: that reconnects by itself with no
// way to switch it off, and drops an envelope that it cannot parse without
// acknowledging it.
type socket struct {
	translator
	conn *websocket.Conn
	in   channel.Inbox
}

// Listen implements channel.Adapter.
func (a *adapter) Listen(ctx context.Context, in channel.Inbox) error {
	s := &socket{translator: translator{adapter: a}, in: in}
	first, err := s.connect(ctx)
	if s.conn != nil {
		defer func() { _ = s.conn.CloseNow() }()
	}
	switch {
	case err != nil:
		return err
	case first.Type == "disconnect":
		return farewell(first.Reason)
	case first.Type != "hello":
		return errors.New("the socket did not begin with Slack's hello: check api_url")
	case first.Connections > 1:
		a.log.Warn("the app has other connections, and Slack gives each event to only one: stop any other program that uses it", "connections", first.Connections)
	}
	in.Connected(channel.Account{ID: s.self.UserID, Name: s.self.User})
	return s.serve(ctx)
}

// connect tries both tokens, dials, and returns the first frame.
func (s *socket) connect(ctx context.Context) (first envelope, err error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	self, err := s.api.AuthTestContext(ctx)
	if err == nil && !userID.MatchString(self.UserID) {
		err = errors.New("the answer names no user")
	}
	if err != nil {
		return first, cannotConnect("bot_token", err)
	}
	s.self = *self
	_, address, err := s.api.StartSocketModeContext(ctx)
	if err == nil {
		s.conn, _, err = websocket.Dial(ctx, address, &websocket.DialOptions{HTTPClient: s.http})
	}
	if err == nil {
		s.conn.SetReadLimit(-1) // read has one that spares the connection
		first, err = s.read(ctx)
	}
	if err != nil {
		return first, cannotConnect("app_token", channel.WithoutURL(err)) // the address holds a ticket
	}
	return first, nil
}

// farewell returns why Slack ends a connection, or nil for the refresh that it
// asks for every few hours.
func farewell(reason string) error {
	switch reason {
	case "link_disabled":
		return errors.New("the app has Socket Mode switched off: switch it on in the app's settings")
	case "too_many_websockets":
		return errors.New("the app has too many connections: stop any other program that uses it")
	}
	return nil
}

// serve passes envelopes on until the connection ends. It goes on reading, and so
// answering pings, while a chat waits for its file.
func (s *socket) serve(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	var pinging sync.WaitGroup
	defer pinging.Wait()
	defer stop(nil)
	pinging.Go(func() { stop(s.ping(ctx)) })

	chats := channel.NewChatQueue()
	defer func() {
		defer time.AfterFunc(grace, func() { stop(nil) }).Stop()
		chats.Wait()
	}()
	for {
		env, err := s.read(ctx)
		switch {
		case err != nil:
			return cmp.Or(context.Cause(ctx), fmt.Errorf("the connection to Slack broke: %w", err))
		case env.Type == "disconnect":
			return farewell(env.Reason)
		}
		e, reason := env.event()
		if reason != "" {
			s.in.Ignore(reason, cmp.Or(e.Subtype, e.Type, env.Type, env.ID))
			s.acknowledge(ctx, env.ID)
			continue
		}
		id := env.ID
		chats.Go(ctx, e.Channel, func() {
			if err := s.receive(ctx, e); err != nil {
				stop(err)
				return
			}
			s.acknowledge(ctx, id)
		})
	}
}

// read returns the next frame. One that is too large, or no envelope, has no Type.
func (s *socket) read(ctx context.Context) (env envelope, err error) {
	_, frame, err := s.conn.Reader(ctx)
	if err != nil {
		return env, err
	}
	data, err := io.ReadAll(io.LimitReader(frame, channel.MaxEventBytes))
	if err == nil && len(data) == channel.MaxEventBytes {
		_, err = io.Copy(io.Discard, frame)
	} else if json.Unmarshal(data, &env) != nil {
		env.Type = ""
	}
	return env, err
}

// receive runs in a goroutine of its own, where the hub could not catch a panic.
func (s *socket) receive(ctx context.Context, e event) error {
	defer func() {
		if p := recover(); p != nil {
			s.log.Error("a message caused a panic", "panic", p, "stack", string(debug.Stack()))
			s.in.Ignore(channel.Malformed, e.id)
		}
	}()
	m := s.message(ctx, e)
	if ctx.Err() != nil {
		return context.Cause(ctx) // it may lack its files
	}
	return s.in.Receive(ctx, m)
}

// acknowledge leaves a broken connection for read to find.
func (s *socket) acknowledge(ctx context.Context, id string) {
	if id == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_ = s.conn.Write(ctx, websocket.MessageText, run.JSON(struct {
		ID string `json:"envelope_id"`
	}{id}))
}

// ping returns once ctx has ended, or Slack has stopped answering.
func (s *socket) ping(ctx context.Context) error {
	for {
		if wake.After(ctx, s.pingEvery, nil) != nil {
			return nil
		}
		patience, cancel := context.WithTimeout(ctx, s.pingEvery)
		err := s.conn.Ping(patience)
		cancel()
		if err != nil {
			return errors.New("the connection to Slack has gone silent: check the network")
		}
	}
}
