package rpc

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/coder/websocket"

	"reins/internal/testkit/expect"
)

func TestAPanicFailsOnlyItsRequest(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The server has no engine and no store, so a method that needs them panics.
		c := newConn(&Server{Log: slog.New(slog.DiscardHandler)}, expect.Must(websocket.Accept(w, r, nil)))
		first := &request{conn: c, id: "1", method: "sessions.list", done: make(chan struct{})}
		second := &request{conn: c, id: "2", method: "sessions.list", done: make(chan struct{})}
		first.run(r.Context(), nil)
		second.run(r.Context(), first)
		c.closeOnPanic(func() { panic("boom") })
	}))
	defer server.Close()
	ws, _, err := websocket.Dial(t.Context(), server.URL, nil)
	expect.OK(t, err)
	defer func() { _ = ws.CloseNow() }()
	for _, id := range []string{"1", "2"} {
		_, frame, err := ws.Read(t.Context())
		expect.OK(t, err)
		expect.Contains(t, frame, `"id":"`+id+`"`, `"ok":false`, "internal error")
	}
	_, _, err = ws.Read(t.Context())
	expect.Equal(t, "the close code after a panic outside a method", websocket.CloseStatus(err), websocket.StatusInternalError)
}
