package rpc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"

	"reins/internal/core/auth"
	"reins/internal/core/run"
	"reins/internal/core/session"
	"reins/internal/ingress/cron"
	"reins/internal/wire/admission"
)

const (
	readTimeout  = 2 * time.Minute // for a frame that has begun
	writeTimeout = 30 * time.Second
	maxInFlight  = 1024
	// No further frame is read until one larger than this has been dealt with,
	// which bounds the memory of the requests in flight.
	largeFrame = 64 << 10
)

var errAnswered = errors.New("the method answers by itself")

// conn is one client.
type conn struct {
	*Server
	ws      *websocket.Conn
	methods map[string]method

	// Set by the handshake.
	protocol   int
	grant      auth.Grant
	toolEvents bool
	tui        bool // the client is OpenClaw's TUI

	writing sync.Mutex
	seq     int64

	mu       sync.Mutex
	inFlight int
	lanes    map[string]*request  // by session key, the latest request
	owed     map[string][]*answer // by run id
}

var knownMethods = sync.OnceValue(methods)

func newConn(s *Server, ws *websocket.Conn) *conn {
	return &conn{Server: s, ws: ws, methods: knownMethods(), lanes: map[string]*request{}, owed: map[string][]*answer{}}
}

func (c *conn) serve(ctx context.Context) {
	ctx, helloID, ok := c.handshake(ctx)
	if !ok {
		return
	}
	ctx, stop := context.WithCancel(ctx)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer stop()

	// Subscribing first means that no run begun after the hello can be missed.
	updates := c.Engine.Subscribe("")
	var approvals <-chan *run.Approval
	if c.grant.Allows(auth.Approve) {
		var unwatch func()
		approvals, unwatch = c.Approvals.Watch()
		defer unwatch()
	}
	var schedules <-chan cron.Event
	if c.grant.Allows(auth.Read) {
		var unwatch func()
		schedules, unwatch = c.Cron.Watch()
		defer unwatch()
	}
	c.respond(helloID, c.hello(), nil)
	tasks.Go(func() {
		defer updates.Close()
		c.relay(ctx, updates, approvals, schedules)
	})
	for {
		data, done, err := c.read(ctx)
		if errors.Is(err, admission.ErrBusy) {
			c.close(websocket.StatusTryAgainLater, err.Error())
		}
		if err != nil {
			return
		}
		frame, err := parseRequest(data)
		r := &request{conn: c, id: frame.ID, method: frame.Method, params: frame.Params, done: make(chan struct{})}
		var ahead *request
		if err == nil {
			ahead, err = c.admit(r)
		}
		if err != nil {
			done()
			c.respond(r.id, nil, failureOf(r.method, err))
			continue
		}
		tasks.Go(func() { r.run(ctx, ahead) })
		if len(data) > largeFrame {
			<-r.done
		}
		done()
	}
}

func (c *conn) read(ctx context.Context) (data []byte, done func(), err error) {
	// A read that a context ends would drop the connection without a close code.
	_, frame, err := c.ws.Reader(context.WithoutCancel(ctx))
	if err != nil {
		return nil, nil, err
	}
	defer time.AfterFunc(readTimeout, c.drop).Stop()
	return admission.Read(ctx, frame, -1, run.MaxRequestBytes+1) // the connection's own limit comes first
}

func (c *conn) drop() { go c.ws.CloseNow() } //nolint:errcheck // it is being dropped

// request is one call.
type request struct {
	*conn
	id, method string
	params     json.RawMessage
	// session is the canonical key of the session that the params name, or "".
	session string
	lane    string
	// done is closed once the request has had its effect, if it is still to wait.
	done     chan struct{}
	yielding sync.Once
}

// admit checks a request, and returns the one that it must wait for, if any.
func (c *conn) admit(r *request) (ahead *request, err error) {
	m, known := c.methods[r.method]
	switch {
	case r.method == "connect":
		return nil, invalid("connect is only valid as the first request")
	case !known:
		return nil, invalid("unknown method: " + run.Clip(r.method, 80))
	case !c.grant.Allows(m.scope):
		return nil, c.missingScope(m.scope)
	}
	if err := r.locate(); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inFlight == maxInFlight {
		return nil, run.Errorf(run.CodeQueueFull, "this connection is at its limit of %d requests in flight: wait for some answers", maxInFlight)
	}
	c.inFlight++
	if r.lane != "" {
		ahead, c.lanes[r.lane] = c.lanes[r.lane], r
	}
	return ahead, nil
}

// locate finds the session that a request names, and its lane. Every method
// reads a key beside an agentId in this one way.
func (r *request) locate() error {
	p := gjson.GetManyBytes(r.params, "sessionKey", "key", "agentId", "sessionId", "to")
	raw, agent, id, to := strings.TrimSpace(cmp.Or(p[0].Str, p[1].Str)), p[2].Str, p[3].Str, p[4].String()
	switch key, err := session.Parse(raw, agent); {
	case raw != "" && err != nil:
		return run.Errorf(run.CodeInvalid, "%v", err)
	case raw != "":
		r.session, r.lane = key.String(), key.String()
	case id != "":
		r.lane = "id:" + id
	case agent+to != "" && err == nil: // the agent's main session
		r.lane = key.String()
	}
	return nil
}

func (r *request) run(ctx context.Context, ahead *request) {
	if ahead != nil {
		<-ahead.done
	}
	payload, err := r.methods[r.method].serve(ctx, r)
	r.yield()
	r.mu.Lock()
	r.inFlight--
	r.mu.Unlock()
	switch {
	case err == nil:
		r.respond(r.id, payload, nil)
	case errors.Is(err, errAnswered) || ctx.Err() != nil:
	default:
		f := failureOf(r.method, err)
		if code := run.CodeOf(err); f.Code == codeUnavailable && (code == run.CodeInternal || code == run.CodeStorage) {
			r.Log.Error("a request failed", "method", r.method, "err", err)
		}
		r.respond(r.id, nil, f)
	}
}

// yield lets later requests go ahead. A method calls it before a long wait.
func (r *request) yield() {
	r.yielding.Do(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.lanes[r.lane] == r {
			delete(r.lanes, r.lane)
		}
		close(r.done)
	})
}

func (r *request) decode(into any) error {
	params := r.params
	r.params = nil
	if params == nil {
		return nil
	}
	return run.Decode(params, into)
}

func (c *conn) respond(id string, payload any, f *failure) {
	c.write(run.JSON(responseFrame{Type: "res", ID: id, OK: f == nil, Payload: payload, Error: f}))
}

// emit sends a numbered event. Only the relay goroutine calls it.
func (c *conn) emit(event string, payload any) {
	c.seq++
	c.write(admission.Copy(func() []byte {
		return run.JSON(eventFrame{Type: "event", Event: event, Payload: payload, Seq: c.seq})
	}))
}

// write sends a frame. A failure closes the connection, which ends the read loop.
func (c *conn) write(frame []byte) {
	defer admission.Sending(cap(frame), c.drop)()
	c.writing.Lock()
	defer c.writing.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	if c.ws.Write(ctx, websocket.MessageText, frame) != nil {
		_ = c.ws.CloseNow()
	}
}

func (c *conn) close(code websocket.StatusCode, reason string) {
	_ = c.ws.Close(code, run.Head(reason, 120))
}
