package rest

import (
	"cmp"
	"net/http"
	"strconv"
	"sync"
	"time"

	"reins/client"
	"reins/internal/base/sse"
	"reins/internal/core/run"
	"reins/internal/ingress/httpapi"
	"reins/internal/wire/admission"
)

func (a *API) followRun(w http.ResponseWriter, r *http.Request) error {
	after, err := strconv.ParseUint(cmp.Or(r.Header.Get("Last-Event-ID"), "0"), 10, 63)
	if err != nil {
		return run.Errorf(run.CodeInvalid, "Last-Event-ID must be the seq of an event")
	}
	id := r.PathValue("id")
	if _, err := a.Engine.Get(r.Context(), id); err != nil {
		return err
	}
	s := openStream(w)
	defer s.close()
	err = a.Engine.Follow(r.Context(), id, int64(after), func(e run.Event) error {
		return s.send(admission.Copy(func() []byte {
			event := sse.Event{Data: run.JSON(client.Event{Seq: e.Seq, Stream: client.Stream(e.Stream), Time: e.Time.UTC(), Data: e.Data})}
			if e.Seq > 0 {
				event.ID = strconv.FormatInt(e.Seq, 10)
			}
			return sse.Append(nil, event)
		}))
	})
	if err != nil {
		// Clients take a cleanly ended response to mean that the run has ended, so abort the
		// connection.
		panic(http.ErrAbortHandler)
	}
	return nil
}

// eventStream writes server-sent events, and a keep-alive comment whenever the stream is idle.
type eventStream struct {
	mu        sync.Mutex
	w         http.ResponseWriter // nil once closed
	idleTimer *time.Timer
}

func openStream(w http.ResponseWriter) *eventStream {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")
	s := &eventStream{w: w}
	s.mu.Lock()
	s.idleTimer = time.AfterFunc(httpapi.KeepAlive, func() { _ = s.send([]byte(":\n\n")) })
	s.mu.Unlock()
	_ = s.send(nil)
	return s
}

func (s *eventStream) send(data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.w == nil {
		return http.ErrAbortHandler
	}
	s.idleTimer.Reset(httpapi.KeepAlive)
	return admission.Write(s.w, data)
}

func (s *eventStream) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.w = nil
	s.idleTimer.Stop()
}
