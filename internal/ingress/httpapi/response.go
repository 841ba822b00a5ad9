package httpapi

import (
	"net/http"
	"sync"
	"time"

	"reins/internal/base/sse"
	"reins/internal/core/run"
	"reins/internal/wire/admission"
)

const (
	// keepAliveInterval is short enough for proxies that close a silent response.
	keepAliveInterval = 15 * time.Second
	// firstPadding is how long a response that is not streamed stays silent. It is longer,
	// because sending padding fixes the status at 200 even if the run then fails.
	firstPadding = 45 * time.Second
)

var errClientGone = run.Errorf(run.CodeCancelled, "the caller stopped reading")

// Response writes a slow response, which is a stream of server-sent events or one JSON document.
// It sends the header with the first write, so an early failure still gets an error status.
// The handler must call Close before it returns.
type Response struct {
	W http.ResponseWriter

	mu                         sync.Mutex
	stream, headerSent, closed bool
	idleTimer                  *time.Timer
}

// StartKeepAlive chooses the format, and from then on keeps the connection from going idle. It sends
// bytes that clients ignore: comments in a stream, and white space before a JSON document.
func (r *Response) StartKeepAlive(stream bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stream = stream
	delay := firstPadding
	filler := "\n"
	if stream {
		delay = keepAliveInterval
		filler = ":\n\n"
	}
	r.idleTimer = time.AfterFunc(delay, func() { _ = r.Send([]byte(filler)) }) // the next Send reports a failure
}

// Send writes data at once. If this is the first write, the status is 200.
func (r *Response) Send(data []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.write(http.StatusOK, data)
}

// SendEvents writes server-sent events at once.
func (r *Response) SendEvents(events []sse.Event) error { return r.Send(encode(events...)) }

// SendError reports an error. A stream that has started gets the event and then the
// terminator. Any other response gets the event's data as a JSON document.
func (r *Response) SendError(status int, event, terminator sse.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stream = r.stream && r.headerSent
	if r.stream {
		_ = r.write(status, encode(event, terminator))
		return
	}
	SetErrorHeaders(r.W.Header(), status)
	_ = r.write(status, append(event.Data, '\n'))
}

// Close stops the keep-alive, and makes later writes fail.
func (r *Response) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	if r.idleTimer != nil {
		r.idleTimer.Stop()
	}
}

// write sends data, and the status if this is the first write. The caller holds r.mu.
func (r *Response) write(status int, data []byte) error {
	if r.closed {
		return errClientGone
	}
	if !r.headerSent {
		h := r.W.Header()
		h.Set("Content-Type", "application/json")
		if r.stream {
			h.Set("Content-Type", "text/event-stream")
		}
		h.Set("X-Accel-Buffering", "no")
		r.W.WriteHeader(status)
		r.headerSent = true
	}
	if r.idleTimer != nil {
		r.idleTimer.Reset(keepAliveInterval)
	}
	if admission.Write(r.W, data) != nil {
		return errClientGone
	}
	return nil
}

func encode(events ...sse.Event) (data []byte) {
	for _, e := range events {
		data = sse.Append(data, e)
	}
	return data
}
