package egress

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"reins/internal/testkit/expect"
)

func TestWebSocket(t *testing.T) {
	// The server sends the header that it got, and then repeats each message.
	f := start(t, func(w http.ResponseWriter, r *http.Request) {
		conn := expect.Must(websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover}))
		defer func() { _ = conn.CloseNow() }()
		conn.SetReadLimit(-1)
		message := []byte(r.Header.Get("Authorization"))
		for err := error(nil); err == nil; _, message, err = conn.Read(t.Context()) {
			expect.Lacks(t, message, placeholder)
			_ = conn.Write(t.Context(), websocket.MessageText, message)
		}
	}, token)
	conn, _, err := websocket.Dial(t.Context(), api, &websocket.DialOptions{ //nolint:bodyclose // the library closes it
		HTTPClient: f.http, HTTPHeader: http.Header{"Authorization": {placeholder}}, CompressionMode: websocket.CompressionContextTakeover,
	})
	expect.OK(t, err)
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(-1)
	receive := func() string {
		_, message, err := conn.Read(t.Context())
		expect.OK(t, err)
		return string(message)
	}
	expect.Equal(t, "the value", receive(), strings.Repeat("*", len(value)))
	// Each ends as the value begins, and has another of the three forms of a length.
	for _, size := range []int{1, 300, 70_000} {
		message := strings.Repeat(" ", size) + value[:3]
		expect.OK(t, conn.Write(t.Context(), websocket.MessageText, []byte(message)))
		expect.Equal(t, "the echo", receive(), message)
	}
	expect.OK(t, conn.Write(t.Context(), websocket.MessageText, []byte(`{"token":"`+placeholder+`"}`)))
	for err == nil { // until the connection ends; the server may first repeat the part of the message that came
		_, _, err = conn.Read(t.Context())
	}
	expect.Contains(t, f.refusals(), "the WebSocket to api.example.com", "placeholder in a message")
}

// Frames pass unchanged until one is refused, however they are divided.
func FuzzFrames(f *testing.F) {
	f.Add([]byte("\x81\x02hi\x89\x00"), uint8(0))
	f.Add([]byte("\x81\xa7\x00\x00\x00\x00"+placeholder), uint8(3))
	f.Add([]byte("\x82\xff\xff\xff\xff\xff\xff\xff\xff\xffmaskdata"), uint8(9))
	f.Fuzz(func(t *testing.T, frames []byte, size uint8) {
		_, wholeErr := io.ReadAll(checkedMessages(bytes.NewReader(frames)))
		got, err := io.ReadAll(checkedMessages(inChunks(frames, size)))
		expect.Equal(t, "refused", errors.Is(err, errPlaceholder), errors.Is(wholeErr, errPlaceholder))
		expect.Equal(t, "unchanged", bytes.HasPrefix(frames, got), true)
	})
}
