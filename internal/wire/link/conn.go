package link

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"reins/internal/base/wake"
	"reins/internal/core/run"
)

// Side is one end of a link.
type Side string

// The sides.
const (
	Gateway Side = "gateway"
	Runner  Side = "runner"
)

const (
	// helloTimeout is for each frame of the handshake.
	helloTimeout = 10 * time.Second
	writeTimeout = 10 * time.Minute // the read timeout closes a dead connection sooner
	// A peer that misses this many heartbeats is considered disconnected.
	missedBeats = 3
)

// ErrForged is wrapped by the error for a frame that is malformed, wrongly signed, out of order or
// for another tenant.
var ErrForged = errors.New("a frame was refused")

// Conn is one side's end of a connection. One goroutine receives; any may send.
type Conn struct {
	ws          *websocket.Conn
	side        Side
	key         ed25519.PrivateKey
	peer        ed25519.PublicKey
	binding     string // the nonce or session id that every signature covers
	tenant      string
	readTimeout time.Duration
	received    int64
	acked       atomic.Int64
	lastSent    atomic.Int64 // in Unix nanoseconds
	sendMutex   sync.Mutex
	sent        int64
}

// NewConn returns a connection that is ready for the handshake.
func NewConn(ws *websocket.Conn, side Side, key ed25519.PrivateKey) *Conn {
	ws.SetReadLimit(MaxHello)
	return &Conn{ws: ws, side: side, key: key, readTimeout: helloTimeout}
}

// Bind makes signatures cover the Register's nonce, so that the answer cannot be replayed on
// another connection.
func (c *Conn) Bind(nonce string) { c.binding = nonce }

// Open completes the handshake. The signatures of later frames cover the session id.
func (c *Conn) Open(ready Ready, tenant string) {
	c.binding = ready.SessionID
	c.tenant = tenant
	c.readTimeout = run.DurationOf(missedBeats, ready.Limits.Heartbeat())
	c.acked.Store(ready.PeerLastSeq)
	c.ws.SetReadLimit(map[Side]int64{Gateway: MaxToGateway, Runner: MaxToRunner}[c.side])
}

// Acknowledge sets the Ack of every frame that the gateway sends afterwards.
func (c *Conn) Acknowledge(seq int64) { c.acked.Store(seq) }

func signedBytes(by Side, binding string, body []byte) []byte {
	return append(fmt.Appendf(nil, "reins-link-%d\n%s\n%s\n", Protocol, by, binding), body...)
}

// Send signs and sends a frame. On failure it closes the connection, so that Receive reports the
// error.
func (c *Conn) Send(f Frame) {
	c.sendMutex.Lock()
	defer c.sendMutex.Unlock()
	c.sent++
	f.N = c.sent
	f.Tenant = cmp.Or(c.tenant, f.Tenant)
	if c.side == Gateway {
		f.Ack = c.acked.Load()
	}
	body := run.JSON(f)
	message := base64.StdEncoding.AppendEncode(nil, ed25519.Sign(c.key, signedBytes(c.side, c.binding, body)))
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	if c.ws.Write(ctx, websocket.MessageText, append(append(message, '\n'), body...)) != nil {
		c.Close()
	}
	c.lastSent.Store(time.Now().UnixNano())
}

// ReceiveFirst receives the peer's first frame, and verifies it with the public key that the frame
// contains. The caller decides whether to trust that key.
func (c *Conn) ReceiveFirst(ctx context.Context) (Frame, ed25519.PublicKey, error) {
	signature, body, err := c.read(ctx)
	if err != nil {
		return Frame{}, nil, err
	}
	var named struct{ Payload struct{ PublicKey []byte } }
	if run.Decode(body, &named) != nil || len(named.Payload.PublicKey) != ed25519.PublicKeySize {
		return Frame{}, nil, fmt.Errorf("%w: it names no key", ErrForged)
	}
	c.peer = named.Payload.PublicKey
	f, err := c.verify(signature, body)
	return f, c.peer, err
}

// Receive returns the next frame. After an error, the connection is unusable.
func (c *Conn) Receive(ctx context.Context) (Frame, error) {
	signature, body, err := c.read(ctx)
	if err != nil {
		return Frame{}, err
	}
	return c.verify(signature, body)
}

func (c *Conn) verify(signature, body []byte) (f Frame, err error) {
	other := map[Side]Side{Gateway: Runner, Runner: Gateway}[c.side]
	c.received++
	switch {
	case !ed25519.Verify(c.peer, signedBytes(other, c.binding, body), signature):
		return f, fmt.Errorf("%w: its signature is wrong", ErrForged)
	case run.Decode(body, &f) != nil:
		return f, fmt.Errorf("%w: it is malformed", ErrForged)
	case f.N != c.received:
		return f, fmt.Errorf("%w: it is repeated or out of order", ErrForged)
	case c.tenant != "" && f.Tenant != c.tenant:
		return f, fmt.Errorf("%w: it is for another tenant", ErrForged)
	}
	return f, nil
}

// read returns the next message. After the handshake its timeout applies to inactivity, so a large
// frame may take as long as data keeps arriving.
func (c *Conn) read(ctx context.Context) (signature, body []byte, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(c.readTimeout, func() { cancel(fmt.Errorf("nothing was heard for %s", c.readTimeout)) })
	defer watchdog.Stop()
	var message bytes.Buffer
	_, r, err := c.ws.Reader(ctx)
	for err == nil {
		_, err = io.CopyN(&message, r, 32<<10)
		if c.tenant != "" { // during the handshake, sending slowly does not extend the timeout
			watchdog.Reset(c.readTimeout)
		}
	}
	if r == nil || err != io.EOF { //nolint:errorlint // only an unwrapped io.EOF marks the end of a message
		return nil, nil, cmp.Or(context.Cause(ctx), err)
	}
	encoded, body, _ := bytes.Cut(message.Bytes(), []byte("\n"))
	signature, _ = base64.StdEncoding.AppendDecode(nil, encoded)
	return signature, body, nil
}

// SendHeartbeats sends a heartbeat whenever nothing has been sent for the heartbeat interval, until ctx ends.
func (c *Conn) SendHeartbeats(ctx context.Context) {
	every := c.readTimeout / missedBeats
	untilDue := func() time.Duration { return time.Until(time.Unix(0, c.lastSent.Load()).Add(every)) }
	for wake.Sleep(ctx, untilDue(), nil) == nil {
		if untilDue() <= 0 {
			c.Send(New(TypeHeartbeat, nil))
		}
	}
}

// Close drops the connection.
func (c *Conn) Close() { _ = c.ws.CloseNow() }
