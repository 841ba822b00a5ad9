package discord

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"reins/internal/ingress/channel"
)

// backlog is how many events are read ahead of the one that is being dealt with.
const backlog = 128

var (
	errReconnect      = errors.New("asked to reconnect")
	errInvalidSession = errors.New("the session is not valid")
	errZombie         = errors.New("a heartbeat was not answered")
)

// socket is one connection to the gateway. It stays alive however long an event
// takes to deal with.
type socket struct {
	conn     *websocket.Conn
	interval time.Duration
	seq      *atomic.Int64 // for heartbeats
	events   chan event
	presses  chan *press // which are also among events

	// heard is set by each frame, and cleared by each heartbeat. Any frame shows
	// life, and the heartbeat's own answer may be behind a long replay.
	heard atomic.Bool
	// full is set while nothing is read for want of room, when silence proves nothing.
	full atomic.Bool
}

func newSocket(conn *websocket.Conn, seq *atomic.Int64) *socket {
	conn.SetReadLimit(-1) // next has the limit
	return &socket{conn: conn, seq: seq, events: make(chan event, backlog), presses: make(chan *press, backlog)}
}

// close sends no close code, since the usual ones would end the session.
func (s *socket) close() { _ = s.conn.CloseNow() }

func (s *socket) write(ctx context.Context, op int, data any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return wsjson.Write(ctx, s.conn, struct {
		Op   int `json:"op"`
		Data any `json:"d"`
	}{op, data})
}

// next skips a frame that is too large. To hang up on it would only bring it again.
func (s *socket) next(ctx context.Context) (event, error) {
	_, r, err := s.conn.Reader(ctx)
	if err != nil {
		return event{}, err
	}
	frame, err := io.ReadAll(io.LimitReader(r, channel.MaxEventBytes))
	if err == nil && len(frame) == channel.MaxEventBytes {
		_, err = io.Copy(io.Discard, r)
	}
	s.heard.Store(true)
	return parse(frame), err
}

func (s *socket) awaitHello(ctx context.Context) error {
	e, err := s.next(ctx)
	if err == nil && (e.heartbeatMillis < 50 || e.heartbeatMillis > 10*60*1000) {
		return errors.New("its first frame has no usable heartbeat interval")
	}
	s.interval = time.Duration(e.heartbeatMillis) * time.Millisecond
	return err
}

// read queues events until the connection ends, and returns why it did.
func (s *socket) read(ctx context.Context) error {
	for {
		e, err := s.next(ctx)
		switch {
		case err != nil:
		case e.op == opHeartbeat:
			s.heartbeat(ctx)
		case e.op == opReconnect, e.op == opInvalidSession && e.resumable:
			err = errReconnect
		case e.op == opInvalidSession:
			err = errInvalidSession
		case e.op == opDispatch:
			err = s.queue(ctx, e)
		}
		if err != nil {
			return err
		}
	}
}

func (s *socket) queue(ctx context.Context, e event) error {
	if e.press != nil {
		select {
		case s.presses <- e.press:
		default: // the answer would be too late
		}
	}
	s.full.Store(true)
	defer s.full.Store(false)
	select {
	case s.events <- e:
		s.heard.Store(true) // the silence so far was this side's doing
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// beat sends heartbeats until the connection ends or proves dead.
func (s *socket) beat(ctx context.Context) error {
	for wait := rand.N(s.interval); ; wait = s.interval {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(wait):
		}
		if full := s.full.Load(); !s.heard.Swap(false) && !full {
			return errZombie
		}
		s.heartbeat(ctx)
	}
}

// heartbeat leaves a failure for read to meet, which may have a close code to explain it.
func (s *socket) heartbeat(ctx context.Context) {
	var last *int64
	if seq := s.seq.Load(); seq > 0 {
		last = &seq
	}
	_ = s.write(ctx, opHeartbeat, last)
}
