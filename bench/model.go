package main

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
)

const (
	reply = "Done, and nothing else needs your attention."
	stamp = `"id":"chatcmpl-1","created":1,"model":"instant"`
	usage = `"usage":{"prompt_tokens":500,"completion_tokens":10,"total_tokens":510}`
	chunk = `data: {` + stamp + `,"object":"chat.completion.chunk",`

	wholeAnswer = `{` + stamp + `,"object":"chat.completion","choices":[{"index":0,"finish_reason":"stop",` +
		`"message":{"role":"assistant","content":"` + reply + `"}}],` + usage + `}`
	streamedAnswer = chunk + `"choices":[{"index":0,"delta":{"role":"assistant","content":"` + reply + `"}}]}` + "\n\n" +
		chunk + `"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}` + "\n\n" +
		chunk + `"choices":[],` + usage + "}\n\ndata: [DONE]\n\n"
)

// model is an OpenAI chat API that answers at once. It parses nothing, since it
// shares the machine with what is measured.
type model struct {
	*httptest.Server
	lastRequest atomic.Int64 // in bytes
}

func newModel() *model {
	m, buffers := &model{}, sync.Pool{New: func() any { return new(bytes.Buffer) }}
	m.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := buffers.Get().(*bytes.Buffer)
		defer buffers.Put(body)
		body.Reset()
		size, _ := body.ReadFrom(r.Body)
		m.lastRequest.Store(size)
		kind, answer := "application/json", wholeAnswer
		if bytes.Contains(body.Bytes(), []byte(`"stream":true`)) {
			kind, answer = "text/event-stream", streamedAnswer
		}
		w.Header().Set("Content-Type", kind)
		_, _ = io.WriteString(w, answer)
	}))
	return m
}

func (m *model) api() string { return m.URL + "/v1" }
