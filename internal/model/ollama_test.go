package model_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"reins/internal/core/run"
	"reins/internal/model"
	"reins/internal/testkit/expect"
)

// ollamaAsOpenAI returns a fixture that knows an Ollama only as a server with OpenAI's API, and the
// latest body that Ollama's own API got. Package e2e/models tests against the real server.
func ollamaAsOpenAI(t *testing.T, ownAPI bool) (fixture, *atomic.Value) {
	var sent atomic.Value
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, events(`{"system_fingerprint":"fp_ollama","choices":[{"delta":{"content":"cut"},"finish_reason":"stop"}]}`).Body)
	})
	if ownAPI {
		mux.HandleFunc("POST /api/show", func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, `{"capabilities":["completion","tools"],"model_info":{"general.architecture":"llama","llama.context_length":8192}}`)
		})
		mux.HandleFunc("POST /api/chat", func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			sent.Store(string(body))
			_, _ = io.WriteString(w, `{"message":{"content":"whole"},"done":false}`+"\n"+`{"message":{},"done":true,"prompt_eval_count":7,"eval_count":2}`+"\n")
		})
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return setUp(t, model.OpenAI, nil, func(p *model.Provider, _ *model.Settings) { p.BaseURL = server.URL + "/v1" }), &sent
}

func TestOllamaIsRecognisedByItsReply(t *testing.T) {
	r, sent := ollamaAsOpenAI(t, true)
	c := r.mustComplete(chat(run.Message{Role: run.RoleUser, Blocks: []run.Block{{Type: run.BlockFile, File: &run.FileInfo{MIME: "image/png"}, Data: []byte("png")}}}))
	expect.Same(t, []any{c.streamed, c.Usage}, []any{"whole", run.Usage{InputTokens: 7, OutputTokens: 2}})
	expect.Same(t, gjson.Get(sent.Load().(string), "[options.num_ctx,truncate,shift,messages.0.images]").Raw, "[8192,false,false]")
	expect.Contains(t, strings.Join(c.notices, "\n"), "takes no images")
}

func TestOllamaBehindAProxyIsWarnedOf(t *testing.T) {
	r, _ := ollamaAsOpenAI(t, false)
	c := r.mustComplete(chat())
	expect.Same(t, c.streamed, "cut")
	expect.Contains(t, c.notices[0], "Ollama may cut a long prompt")
}
