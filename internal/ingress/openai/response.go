package openai

import (
	"cmp"
	"net/http"
	"sync"
	"time"

	"reins/internal/base/sse"
	"reins/internal/core/run"
	"reins/internal/ingress/httpapi"
	"reins/internal/model"
	"reins/internal/model/inbound"
	"reins/internal/wire/admission"
)

// firstPadding is how long a response that is not streamed stays silent. It is longer than the
// keep-alive interval, because sending padding fixes the status at 200 even if the run then fails.
const firstPadding = 45 * time.Second

var errClientGone = run.Errorf(run.CodeCancelled, "the caller stopped reading")

// response writes one HTTP response. It delays the header for as long as it can, so that an early
// failure still gets an error status.
type response struct {
	mu                 sync.Mutex
	w                  http.ResponseWriter
	stream             bool
	headerSent, closed bool
	idleTimer          *time.Timer
}

// startKeepAlive keeps the connection from going idle, by sending bytes that clients ignore:
// comments in a stream, and white space before a JSON document.
func (o *response) startKeepAlive(stream bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delay := firstPadding
	filler := "\n"
	o.stream = stream
	if stream {
		delay = httpapi.KeepAlive
		filler = ":\n\n"
	}
	o.idleTimer = time.AfterFunc(delay, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		_ = o.write(http.StatusOK, []byte(filler)) // if this fails, the next write fails too and reports it
	})
}

// write sends data, and the status if this is the first write. The caller holds o.mu.
func (o *response) write(status int, data []byte) error {
	if o.closed {
		return errClientGone
	}
	if !o.headerSent {
		h := o.w.Header()
		h.Set("Content-Type", "application/json")
		if o.stream {
			h.Set("Content-Type", "text/event-stream")
		}
		h.Set("X-Accel-Buffering", "no")
		o.w.WriteHeader(status)
		o.headerSent = true
	}
	if o.idleTimer != nil {
		o.idleTimer.Reset(httpapi.KeepAlive)
	}
	if admission.Write(o.w, data) != nil {
		return errClientGone
	}
	return nil
}

func (o *response) sendEvents(events []sse.Event) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	var data []byte
	for _, e := range events {
		data = sse.Append(data, e)
	}
	return o.write(http.StatusOK, data)
}

// sendJSON sends a complete JSON document. A failed write only means that the client has gone, so
// it is ignored.
func (o *response) sendJSON(status int, body []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	_ = o.write(status, append(body, '\n'))
}

func (o *response) sendError(e *run.Error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	status := statusOf(e.Code)
	event := inbound.For(model.OpenAI).Error(status, e.Code, e.Message)
	o.stream = o.stream && o.headerSent
	if o.stream {
		_ = o.write(status, sse.Append(sse.Append(nil, event), sse.Event{Data: []byte("[DONE]")}))
		return
	}
	httpapi.SetErrorHeaders(o.w.Header(), status)
	_ = o.write(status, append(event.Data, '\n'))
}

func (o *response) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	if o.idleTimer != nil {
		o.idleTimer.Stop()
	}
}

// statusOf returns the HTTP status for a rejected request or a failed run. An unlisted code is a
// failure of the model or the agent, and gets 502.
func statusOf(code run.Code) int {
	switch code {
	case run.CodeModelRejected, run.CodeContextOverflow:
		return http.StatusBadRequest
	case run.CodeBudgetExceeded:
		return http.StatusPaymentRequired
	case run.CodeDenied, run.CodeLeak:
		return http.StatusForbidden
	case run.CodeCancelled:
		return http.StatusConflict
	case run.CodeRateLimited:
		return http.StatusTooManyRequests
	case run.CodeTimeout:
		return http.StatusGatewayTimeout
	}
	return cmp.Or(httpapi.Status(code), http.StatusBadGateway)
}
