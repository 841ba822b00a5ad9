package slacktest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/coder/websocket"
)

type raw = json.RawMessage

func with(base, more object) object {
	all := maps.Clone(base)
	maps.Copy(all, more)
	return all
}

// frame is something to be sent over the socket: an envelope, or else bare text.
type frame struct {
	envelope object
	text     string
	attempts int
	sentOn   *line
}

// line is a connection. The latest gets everything.
type line struct {
	conn *websocket.Conn
	wake chan struct{}
}

// emit queues an event. f.mu is held.
func (f *Fake) emit(event any, again bool) {
	f.envelop("events_api", again, object{"type": "event_callback", "team_id": Team, "event_id": fmt.Sprint("Ev", f.next()), "event": event})
}

// envelop queues a payload. f.mu is held.
func (f *Fake) envelop(kind string, again bool, payload object) {
	next := &frame{envelope: object{"type": kind, "envelope_id": fmt.Sprint("envelope-", f.next()), "accepts_response_payload": false, "payload": payload}}
	if again {
		next.attempts = 1
	}
	f.push(next)
}

func (f *Fake) push(next *frame) {
	f.queue = append(f.queue, next)
	if f.line != nil {
		select {
		case f.line.wake <- struct{}{}:
		default:
		}
	}
}

// Frame sends text as it is, once, in order with what is said.
func (f *Fake) Frame(text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.push(&frame{text: text})
}

// Unacknowledged counts the envelopes that the next connection would be offered.
func (f *Fake) Unacknowledged() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.queue)
}

// Ping waits for the answer to a ping on the latest connection.
func (f *Fake) Ping(ctx context.Context) error {
	f.mu.Lock()
	l := f.line
	f.mu.Unlock()
	if l == nil {
		return errors.New("nobody has connected")
	}
	return l.conn.Ping(ctx)
}

func (f *Fake) openConnection(*http.Request) object {
	f.mu.Lock()
	defer f.mu.Unlock()
	ticket := fmt.Sprint("ticket-", f.next())
	f.tickets[ticket] = true
	return object{"url": "ws" + strings.TrimPrefix(f.host, "http") + "/link?ticket=" + ticket}
}

// link serves a socket to whoever has an unused ticket.
func (f *Fake) link(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	valid := f.tickets[r.FormValue("ticket")]
	delete(f.tickets, r.FormValue("ticket"))
	f.mu.Unlock()
	if !valid {
		http.Error(w, "bad ticket", http.StatusUnauthorized)
		return
	}
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = conn.CloseNow() }()
	l := &line{conn: conn, wake: make(chan struct{}, 1)}
	f.mu.Lock()
	f.line = l
	f.mu.Unlock()

	ctx, hangUp := context.WithCancel(r.Context())
	defer hangUp()
	go func() {
		defer hangUp()
		f.takeAcknowledgements(ctx, conn)
	}()
	for texts := []string{`{"type":"hello","num_connections":1,"connection_info":{"app_id":"A0REINS01"}}`}; ctx.Err() == nil; texts = f.due(l) {
		for _, text := range texts {
			_ = conn.Write(ctx, websocket.MessageText, []byte(text))
		}
		if len(texts) == 0 {
			select {
			case <-l.wake:
			case <-ctx.Done():
			}
		}
	}
}

// due takes what a connection has not been sent. An event stays queued until it
// is acknowledged. Nothing else is offered twice.
func (f *Fake) due(l *line) (texts []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.line != l {
		return nil
	}
	for _, next := range f.queue {
		if next.sentOn == l {
			continue
		}
		if next.envelope != nil {
			data, err := json.Marshal(with(next.envelope, object{"retry_attempt": next.attempts}))
			if err != nil {
				f.t.Errorf("an event is not JSON: %v", err)
			}
			next.text = string(data)
		}
		next.sentOn, next.attempts, texts = l, next.attempts+1, append(texts, next.text)
	}
	f.queue = slices.DeleteFunc(f.queue, func(sent *frame) bool { return sent.envelope["type"] != "events_api" })
	return texts
}

func (f *Fake) takeAcknowledgements(ctx context.Context, conn *websocket.Conn) {
	for {
		_, data, err := conn.Read(ctx)
		if err != nil {
			return
		}
		var ack struct {
			ID string `json:"envelope_id"`
		}
		if json.Unmarshal(data, &ack) != nil || ack.ID == "" {
			f.t.Errorf("the app sent %.200q, which acknowledges nothing", data)
		}
		f.mu.Lock()
		f.queue = slices.DeleteFunc(f.queue, func(sent *frame) bool { return sent.envelope["envelope_id"] == ack.ID })
		f.mu.Unlock()
	}
}
