package bridge

import (
	"cmp"
	"errors"
	"math"
	"net/http"
	"strconv"
	"sync"
	"time"

	"reins/internal/base/sse"
	"reins/internal/core/run"
	"reins/internal/model"
	"reins/internal/model/inbound"
	"reins/internal/wire/bridgeapi"
)

// responder writes one response. It is a model.Sink.
type responder struct {
	w     http.ResponseWriter
	api   model.API     // the API whose error format to use; empty for the bridge's own format
	reply inbound.Reply // set if the answer is a translation
	// sent is set once a complete response has been written, and streaming once a stream has begun.
	sent, streaming bool
	buf             []byte

	mu                      sync.Mutex
	cut, received, finished bool
}

// abort interrupts the reading of the request, and gives current and later writes one second to
// finish.
func (o *responder) cutOff() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.cut = true
	if !o.finished {
		control := http.NewResponseController(o.w)
		if !o.received {
			_ = control.SetReadDeadline(time.Now())
		}
		_ = control.SetWriteDeadline(time.Now().Add(time.Second))
	}
}

// markReceived records that the whole request has been read, and reports false if abort came first.
// Afterwards abort leaves the read deadline alone: an expired one would cancel every later request
// on the connection, even another run's.
func (o *responder) receive() (inTime bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.received = !o.cut
	return o.received
}

// markFinished keeps abort from touching the connection, which may go on to serve another request.
func (o *responder) finish() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.finished = true
}

func (o *responder) write(data []byte) error {
	control := http.NewResponseController(o.w)
	o.mu.Lock()
	if !o.cut {
		_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
	}
	o.mu.Unlock()
	if _, err := o.w.Write(data); err != nil {
		return err
	}
	return control.Flush()
}

// Whole implements model.Sink. Of the provider's headers, it passes on only the retry hints and the
// request id.
func (o *responder) Whole(status int, header http.Header, body []byte) error {
	for _, name := range []string{"Retry-After", "Retry-After-Ms", "X-Should-Retry", "Request-Id", "X-Request-Id"} {
		if value := header.Get(name); value != "" {
			o.w.Header().Set(name, value)
		}
	}
	o.w.Header().Set("Content-Type", "application/json")
	o.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	o.w.WriteHeader(status)
	o.sent = true
	return o.write(body)
}

// Event implements model.Sink.
func (o *responder) Event(e sse.Event) error { return o.events(e) }

func (o *responder) events(events ...sse.Event) error {
	if !o.streaming {
		o.streaming = true
		o.w.Header().Set("Content-Type", "text/event-stream")
	}
	o.buf = o.buf[:0]
	for _, e := range events {
		o.buf = sse.Append(o.buf, e)
	}
	return o.write(o.buf)
}

func (o *responder) json(v any) error {
	_ = o.Whole(http.StatusOK, nil, run.JSON(v)) // fails only if the agent has disconnected
	return nil
}

var statusByCode = map[run.Code]int{
	run.CodeInvalid: http.StatusBadRequest, run.CodeUnauthorized: http.StatusUnauthorized, run.CodeBudgetExceeded: http.StatusPaymentRequired,
	run.CodeForbidden: http.StatusForbidden, run.CodeLeak: http.StatusForbidden, run.CodeDenied: http.StatusForbidden,
	run.CodeConflict: http.StatusConflict, run.CodeCheckFailed: http.StatusUnprocessableEntity, run.CodeGitFailed: http.StatusBadGateway,
	run.CodeNotFound: http.StatusNotFound, run.CodeTooLarge: http.StatusRequestEntityTooLarge, run.CodeStorage: http.StatusServiceUnavailable,
}

// writeError sends err in the format of the route's API: as the response or, once a stream has begun, as its last event.
func (o *responder) fail(err error) {
	e := run.Public(err)
	header := http.Header{}
	status := cmp.Or(statusByCode[e.Code], http.StatusInternalServerError)
	if f, ok := errors.AsType[*model.Failure](err); ok {
		e = run.Errorf(run.CodeModelUnavailable, "%s", f.Message)
		status = f.Status
		if f.RetryAfter > 0 {
			header.Set("Retry-After", strconv.Itoa(int(math.Ceil(f.RetryAfter.Seconds()))))
		}
	}
	if e.Code == run.CodeUnauthorized { // abort may have left an expired deadline on the connection
		o.w.Header().Set("Connection", "close")
	}
	event := sse.Event{Data: run.JSON(bridgeapi.Refusal{Error: e.Code, Message: e.Message})}
	if o.api != "" {
		event = inbound.For(o.api).Error(status, e.Code, e.Message)
	}
	switch {
	case o.streaming && o.reply != nil:
		_ = o.events(o.reply.Fail(event)...)
	case o.streaming:
		_ = o.events(event)
	case !o.sent:
		_ = o.Whole(status, header, event.Data)
	}
}
