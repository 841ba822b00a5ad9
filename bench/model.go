package main

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"
)

const (
	reply            = "Done, and nothing else needs your attention."
	completionFields = `"id":"chatcmpl-1","created":1,"model":"instant"`
	usageField       = `"usage":{"prompt_tokens":500,"completion_tokens":10,"total_tokens":510}`
	chunkPrefix      = `data: {` + completionFields + `,"object":"chat.completion.chunk",`

	wholeAnswer = `{` + completionFields + `,"object":"chat.completion","choices":[{"index":0,"finish_reason":"stop",` +
		`"message":{"role":"assistant","content":"` + reply + `"}}],` + usageField + `}`
	streamedAnswer = chunkPrefix + `"choices":[{"index":0,"delta":{"role":"assistant","content":"` + reply + `"}}]}` + "\n\n" +
		chunkPrefix + `"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}` + "\n\n" +
		chunkPrefix + `"choices":[],` + usageField + "}\n\ndata: [DONE]\n\n"
)

// fakeModel is an OpenAI chat API that answers after a fixed latency. It does not parse requests,
// because it shares the processors with the gateway being measured.
type fakeModel struct {
	*httptest.Server
	lastRequest atomic.Int64 // in bytes
}

func newFakeModel(latency time.Duration) *fakeModel {
	m := &fakeModel{}
	buffers := sync.Pool{New: func() any { return new(bytes.Buffer) }}
	m.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := buffers.Get().(*bytes.Buffer)
		defer buffers.Put(body)
		body.Reset()
		size, _ := body.ReadFrom(r.Body)
		m.lastRequest.Store(size)
		kind := "application/json"
		answer := wholeAnswer
		if bytes.Contains(body.Bytes(), []byte(`"stream":true`)) {
			kind = "text/event-stream"
			answer = streamedAnswer
		}
		time.Sleep(latency)
		w.Header().Set("Content-Type", kind)
		_, _ = io.WriteString(w, answer)
	}))
	return m
}

func (m *fakeModel) baseURL() string { return m.URL + "/v1" }
