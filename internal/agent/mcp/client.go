package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"reins/internal/core/run"
)

const (
	methodInitialize = "initialize"
	// newestWithHandshake is the last revision that begins with initialize.
	newestWithHandshake = "2025-11-25"
	maxPages            = 100
	// discoverLimit keeps a server that ignores the second opening from hiding why it refused the first.
	discoverLimit = 5 * time.Second
)

func known(version string) bool {
	return slices.Contains([]string{newestWithHandshake, "2025-06-18", "2025-03-26", "2024-11-05"}, version)
}

// client is one connection to a server. After greet it is safe for concurrent use.
type client struct {
	line
	transport transport
	self      implementation
	lastID    atomic.Int64
	underWay  atomic.Int64 // requests
	// stateless is set for a server that has no handshake.
	stateless bool
	// doubted is set when the tools should be listed again: they have changed, or
	// the server has stopped answering.
	doubted atomic.Bool
}

type implementation struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// params holds those of every method that is sent.
type params struct {
	ProtocolVersion string          `json:"protocolVersion,omitempty"`
	Capabilities    *struct{}       `json:"capabilities,omitempty"`
	ClientInfo      implementation  `json:"clientInfo,omitzero"`
	Cursor          string          `json:"cursor,omitempty"`
	Name            string          `json:"name,omitempty"`
	Arguments       json.RawMessage `json:"arguments,omitempty"`
	RequestID       json.RawMessage `json:"requestId,omitempty"`
	Meta            *meta           `json:"_meta,omitempty"`

	// schema is that of Arguments.
	schema string
}

func newClient(ctx context.Context, version string) *client {
	c := &client{self: implementation{"reins", version}}
	c.life, c.end = context.WithCancelCause(ctx)
	c.hear = func(t transport, m message) {
		if m.Method == "notifications/tools/list_changed" {
			c.doubted.Store(true)
		}
		if m.ID == nil {
			return
		}
		reply := message{Version: "2.0", ID: m.ID, Result: json.RawMessage("{}")}
		if m.Method != "ping" { // no roots, sampling or elicitation were offered
			reply.Result, reply.Error = nil, &refusal{codeNoMethod, "this client only calls tools"}
		}
		c.mention(t, reply)
	}
	return c
}

// mention sends a message whose loss does no harm.
func (c *client) mention(t transport, m message) {
	ctx, cancel := context.WithTimeout(c.life, courtesy)
	defer cancel()
	_ = t.tell(ctx, m)
}

func (c *client) alive() bool { return c != nil && c.life.Err() == nil }

func (c *client) close() {
	c.end(errStopped)
	c.transport.close()
}

// within returns a context that also ends with the connection.
func (c *client) within(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(c.life, func() { cancel(context.Cause(c.life)) })
	return ctx, func() { stop(); cancel(nil) }
}

func (c *client) message(method string, p params) message {
	m := message{Version: "2.0", Method: method, header: http.Header{}}
	if c.stateless {
		p.Meta, m.header = &meta{Version: statelessVersion, Client: c.self}, mirror(method, p)
	}
	m.Params = run.JSON(p)
	return m
}

// request returns a method's result, or a *refusal, or why there was neither.
func (c *client) request(ctx context.Context, method string, p params) (gjson.Result, error) {
	ctx, done := c.within(ctx)
	defer done()
	c.underWay.Add(1)
	defer c.underWay.Add(-1)
	m := c.message(method, p)
	m.ID = strconv.AppendInt(nil, c.lastID.Add(1), 10)
	answer, err := c.transport.ask(ctx, m)
	switch {
	case err == nil && answer.Error != nil:
		return gjson.Result{}, answer.Error
	case err == nil:
		return gjson.ParseBytes(answer.Result), nil
	case errors.Is(err, errExpired):
		c.end(errors.New("it ended the session meanwhile"))
	case ctx.Err() != nil:
		err = context.Cause(ctx)
		if method != methodInitialize && c.alive() {
			c.mention(c.transport, c.message("notifications/cancelled", params{RequestID: m.ID}))
		}
	}
	c.doubted.Store(true)
	return gjson.Result{}, err
}

// greet agrees on a revision. The handshake is tried first, since a server that
// has both ways takes it, and some that have only it fail at any other opening.
func (c *client) greet(ctx context.Context) error {
	ctx, done := c.within(ctx)
	defer done()
	err := c.shakeHands(ctx)
	c.stateless = err != nil
	if c.stateless && ctx.Err() == nil {
		ctx, cancel := context.WithTimeout(ctx, discoverLimit)
		defer cancel()
		if _, failed := c.request(ctx, "server/discover", params{}); failed == nil {
			return nil
		}
	}
	return err
}

func (c *client) shakeHands(ctx context.Context) error {
	result, err := c.request(ctx, methodInitialize, params{ProtocolVersion: newestWithHandshake, Capabilities: &struct{}{}, ClientInfo: c.self})
	if err != nil {
		return err
	}
	if version := result.Get("protocolVersion").Str; !known(version) {
		return fmt.Errorf("it speaks revision %.20q of MCP, which Reins does not", version)
	}
	return c.transport.tell(ctx, c.message("notifications/initialized", params{}))
}

// list returns what the server says of each of its tools.
func (c *client) list(ctx context.Context) (tools []gjson.Result, err error) {
	c.doubted.Store(false)
	cursor, size := "", 0
	for range maxPages {
		page, err := c.request(ctx, "tools/list", params{Cursor: cursor})
		if r, ok := errors.AsType[*refusal](err); ok && r.Code == codeNoMethod {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		size += len(page.Raw)
		if size > maxMessageBytes {
			break
		}
		tools = append(tools, page.Get("tools").Array()...)
		cursor = page.Get("nextCursor").Str
		if cursor == "" {
			return tools, nil
		}
	}
	return nil, fmt.Errorf("its list of tools is over the limit of %d pages or %d MiB", maxPages, maxMessageBytes>>20)
}
