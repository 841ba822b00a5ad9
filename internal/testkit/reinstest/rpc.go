package reinstest

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"
)

// RPC is a WebSocket client, for one goroutine. It keeps each frame until one
// of its methods has returned it.
type RPC struct {
	// Hello is the response to connect.
	Hello gjson.Result
	// Frames is every frame that has been read, in order.
	Frames []gjson.Result

	g       *Gateway
	ws      *websocket.Conn
	sent    int
	pending []gjson.Result
}

// Socket opens a connection, and sends nothing.
func (g *Gateway) Socket() *RPC {
	g.t.Helper()
	ws, _, err := websocket.Dial(g.context(), g.URL, nil)
	if err != nil {
		g.t.Fatal(err)
	}
	ws.SetReadLimit(-1)
	g.t.Cleanup(func() { _ = ws.CloseNow() })
	return &RPC{g: g, ws: ws}
}

// Dial connects, and requires the handshake to succeed. Empty params ask for
// protocol 4 with the gateway's token.
func (g *Gateway) Dial(connectParams string) *RPC {
	g.t.Helper()
	c := g.Socket()
	c.Hello = c.Call("connect", cmp.Or(connectParams, Connect(4, g.Token, "")))
	if !c.Hello.Get("ok").Bool() {
		g.t.Fatalf("connect: %s", c.Hello)
	}
	c.Event("connect.challenge")
	return c
}

// Connect returns the params of a connect request. more is any further members
// of the object, such as `"scopes":["operator.read"]`.
func Connect(protocol int, token, more string) string {
	if more != "" {
		more = "," + more
	}
	return fmt.Sprintf(`{"minProtocol":%d,"maxProtocol":%[1]d,"client":{"id":"test","version":"1","platform":"go","mode":"test"},"auth":{"token":%q}%s}`,
		protocol, token, more)
}

// Write sends a frame as it is. A failure shows in the next read.
func (c *RPC) Write(frame string) {
	_ = c.ws.Write(c.g.context(), websocket.MessageText, []byte(frame))
}

// Send sends a request, and returns its id. params is JSON, or empty.
func (c *RPC) Send(method, params string) (id string) {
	c.sent++
	id = strconv.Itoa(c.sent)
	c.Write(fmt.Sprintf(`{"type":"req","id":%q,"method":%q,"params":%s}`, id, method, cmp.Or(params, "{}")))
	return id
}

// Call sends a request, and returns its first response frame.
func (c *RPC) Call(method, params string) gjson.Result {
	c.g.t.Helper()
	return c.Response(c.Send(method, params))
}

// Response returns the next response frame to a request.
func (c *RPC) Response(id string) gjson.Result {
	c.g.t.Helper()
	return c.Next(func(f gjson.Result) bool { return f.Get("type").Str == "res" && f.Get("id").Str == id })
}

// Final returns the next response frame to a request that is not an ack.
func (c *RPC) Final(id string) gjson.Result {
	c.g.t.Helper()
	for {
		if f := c.Response(id); f.Get("payload.status").Str != "accepted" {
			return f
		}
	}
}

// Event returns the payload of the next event of a name. where is pairs of a
// path in the payload and the value that it must have.
func (c *RPC) Event(name string, where ...string) gjson.Result {
	c.g.t.Helper()
	return c.Next(func(f gjson.Result) bool {
		for pair := range slices.Chunk(where, 2) {
			if f.Get("payload."+pair[0]).String() != pair[1] {
				return false
			}
		}
		return f.Get("event").Str == name
	}).Get("payload")
}

// Next returns the next frame that matches.
func (c *RPC) Next(match func(frame gjson.Result) bool) gjson.Result {
	c.g.t.Helper()
	for i := 0; ; i++ {
		if i == len(c.pending) {
			if err := c.read(); err != nil {
				c.g.t.Fatalf("the awaited frame did not come: %v\nothers did: %.300s", err, c.pending[max(0, i-20):])
			}
		}
		if f := c.pending[i]; match(f) {
			c.pending = slices.Delete(c.pending, i, i+1)
			return f
		}
	}
}

// Closed reads until the connection ends, and returns its close code, or -1.
func (c *RPC) Closed() int {
	for {
		if err := c.read(); err != nil {
			return int(websocket.CloseStatus(err))
		}
	}
}

// Close hangs up.
func (c *RPC) Close() { _ = c.ws.CloseNow() }

func (c *RPC) read() error {
	_, data, err := c.ws.Read(c.g.context())
	if err == nil {
		f := gjson.ParseBytes(data)
		c.Frames = append(c.Frames, f)
		c.pending = append(c.pending, f)
	}
	return err
}
