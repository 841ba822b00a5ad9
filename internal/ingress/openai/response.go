package openai

import (
	"net/http"
	"sync"
	"time"

	"reins/internal/base/sse"
	"reins/internal/core/run"
	"reins/internal/model"
	"reins/internal/model/inbound"
	"reins/internal/wire/admission"
)

const (
	// keepAlive is short enough for proxies that close a silent response.
	keepAlive = 15 * time.Second
	// firstPadding is later, since an answer that has been padded can no longer fail by its status.
	firstPadding = 45 * time.Second
	writeTimeout = time.Minute
)

var errGone = run.Errorf(run.CodeCancelled, "the caller stopped reading")

// response writes one answer. It sends nothing until it must, so that an early
// failure has a status of its own.
type response struct {
	mu            sync.Mutex
	w             http.ResponseWriter
	stream        bool
	begun, closed bool
	quiet         *time.Timer
}

// await keeps the connection alive from now on, with what a reader skips: comments
// in a stream, and white space before a JSON document.
func (o *response) await(stream bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	first, filler := firstPadding, "\n"
	o.stream = stream
	if stream {
		first, filler = keepAlive, ":\n\n"
	}
	o.quiet = time.AfterFunc(first, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		_ = o.write(http.StatusOK, []byte(filler)) // the next write meets the same failure
	})
}

// write is called with o.mu held. The status counts only the first time.
func (o *response) write(status int, data []byte) error {
	if o.closed {
		return errGone
	}
	if h := o.w.Header(); !o.begun {
		h.Set("Content-Type", "application/json")
		if o.stream {
			h.Set("Content-Type", "text/event-stream")
		}
		h.Set("X-Accel-Buffering", "no")
		o.w.WriteHeader(status)
		o.begun = true
	}
	if o.quiet != nil {
		o.quiet.Reset(keepAlive)
	}
	if admission.Write(o.w, data) != nil {
		return errGone
	}
	return nil
}

func (o *response) events(events []sse.Event) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	var data []byte
	for _, e := range events {
		data = sse.Append(data, e)
	}
	return o.write(http.StatusOK, data)
}

// whole sends a JSON document. A failure to send is nobody's error.
func (o *response) whole(status int, body []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	_ = o.write(status, append(body, '\n'))
}

func (o *response) fail(e *run.Error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	status := statusOf(e.Code)
	event := inbound.For(model.OpenAI).Error(status, e.Code, e.Message)
	o.stream = o.stream && o.begun
	if o.stream {
		_ = o.write(status, sse.Append(sse.Append(nil, event), sse.Event{Data: []byte("[DONE]")}))
		return
	}
	switch status {
	case http.StatusUnauthorized:
		o.w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		o.w.Header().Set("Retry-After", "1")
	}
	_ = o.write(status, append(event.Data, '\n'))
}

func (o *response) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	if o.quiet != nil {
		o.quiet.Stop()
	}
}

// statusOf is for a refusal or a run's failure. What is not listed went wrong behind the gateway.
func statusOf(code run.Code) int {
	switch code {
	case run.CodeInvalid, run.CodeNoModel, run.CodeModelRejected, run.CodeContextOverflow:
		return http.StatusBadRequest
	case run.CodeUnauthorized:
		return http.StatusUnauthorized
	case run.CodeBudgetExceeded:
		return http.StatusPaymentRequired
	case run.CodeForbidden, run.CodeDenied, run.CodeLeak:
		return http.StatusForbidden
	case run.CodeNotFound:
		return http.StatusNotFound
	case run.CodeConflict, run.CodeCancelled:
		return http.StatusConflict
	case run.CodeTooLarge:
		return http.StatusRequestEntityTooLarge
	case run.CodeQueueFull, run.CodeRateLimited:
		return http.StatusTooManyRequests
	case run.CodeInternal:
		return http.StatusInternalServerError
	case run.CodeUnavailable, run.CodeStorage:
		return http.StatusServiceUnavailable
	case run.CodeTimeout:
		return http.StatusGatewayTimeout
	}
	return http.StatusBadGateway
}
