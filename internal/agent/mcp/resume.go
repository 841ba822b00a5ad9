package mcp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
)

// maxEmptyResumes is how many times in a row a stream is resumed although it brought no new event.
// A server may close the stream again and again while its tool runs.
const maxEmptyResumes = 300

// failRequestKey is the context key of the context.CancelCauseFunc that ends one request.
type failRequestKey struct{}

// resume sends the GET that continues an answer's stream. If that fails, so does the one request.
//
// The last event id and the retry delay hold until the server sends others, but the SDK forgets both
// with each response. So the response begins with an event that repeats them.
func (t *roundTripper) resume(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	resp, err := t.send(ctx, req, nil)
	if err != nil {
		if fail, ok := ctx.Value(failRequestKey{}).(context.CancelCauseFunc); ok {
			// Not wrapped: the call has run, so errSessionExpired must not cause it to be sent again.
			fail(errors.New("its answer broke off, and could not be resumed: " + err.Error()))
		}
		return nil, err
	}
	first := fmt.Sprintf("id: %s\nretry: %d\n\n", req.Header.Get("Last-Event-Id"), t.retryMillis.Load())
	resp.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(strings.NewReader(first), resp.Body), resp.Body}
	return resp, nil
}

// retryWatcher passes an event stream through, and stores the value of each retry field in it.
type retryWatcher struct {
	io.ReadCloser
	millis *atomic.Int64
	line   []byte // the start of the line that is being read
}

// Read implements io.Reader.
func (w *retryWatcher) Read(p []byte) (int, error) {
	const maxLineBytes = 32 // enough for any retry field
	n, err := w.ReadCloser.Read(p)
	for part := range bytes.Lines(p[:n]) {
		w.line = append(w.line, part[:min(len(part), maxLineBytes-len(w.line))]...)
		if part[len(part)-1] != '\n' {
			break
		}
		value, isRetry := strings.CutPrefix(string(w.line), "retry:")
		if millis, err := strconv.ParseInt(strings.TrimSpace(value), 10, 64); isRetry && err == nil {
			w.millis.Store(millis)
		}
		w.line = w.line[:0]
	}
	return n, err
}
