// Package models tests the built binary against real model servers: llama.cpp's and Ollama.
package models

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"reins/client"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == programFlag {
		os.Exit(program(os.Args[2]))
	}
	reinstest.Main(m)
}

// provider is a kind of server, and the way to name it in a config.
type provider struct {
	name     string
	start    func(*testing.T, behaviour) *server
	settings string // with %s for the server's URL
	// context is the size that the server is given, and modelSettings is what Reins is told of it.
	context       int
	modelSettings string
}

var (
	// Reins is not told llama-server's context size, so only the server can refuse a long prompt.
	llama  = provider{"llama", startLlama, "api: openai, base_url: %s/v1", llamaContext, ""}
	ollama = provider{"ollama", startOllama, "base_url: %s", 16384, "context_tokens: 16384"}
)

// config makes the server's model the default.
func (p provider) config(url, modelSettings string) string {
	return fmt.Sprintf("providers:\n  %s: {%s}\nmodels:\n  default: {provider: %[1]s, model: tiny, %[3]s}\n",
		p.name, fmt.Sprintf(p.settings, url), modelSettings)
}

// forEachProvider runs a test against each server. The tests of this package run one at a time,
// because a server that reads a prompt takes a whole core.
func forEachProvider(t *testing.T, b behaviour, test func(*testing.T, provider, *server)) {
	for _, p := range []provider{llama, ollama} {
		t.Run(p.name, func(t *testing.T) { test(t, p, p.start(t, b)) })
	}
}

// record returns the URL of a proxy to the server, and what the server has answered through it.
func (s *server) record() (string, *reinstest.Output) {
	responses := &reinstest.Output{}
	proxy := httputil.NewSingleHostReverseProxy(expect.Must(url.Parse(s.url)))
	proxy.ModifyResponse = func(resp *http.Response) error {
		body, err := io.ReadAll(resp.Body)
		_ = resp.Body.Close()
		resp.Body = io.NopCloser(bytes.NewReader(body))
		_, _ = fmt.Fprintf(responses, "%s\n", body)
		return err
	}
	front := httptest.NewServer(proxy)
	s.t.Cleanup(front.Close)
	return front.URL, responses
}

// reportedTokens sums the counts in recorded responses, in OpenAI's format or in Ollama's.
func reportedTokens(responses *reinstest.Output) (input, output int64) {
	for line := range strings.Lines(responses.String()) {
		doc := gjson.Parse(strings.TrimPrefix(line, "data: "))
		input += doc.Get("usage.prompt_tokens").Int() + doc.Get("prompt_eval_count").Int()
		output += doc.Get("usage.completion_tokens").Int() + doc.Get("eval_count").Int()
	}
	return input, output
}

func promptTokens(r client.Run) int64 { return r.Usage.InputTokens + r.Usage.CacheReadTokens }

// textOf returns a message that the test model reads as so many tokens.
func textOf(tokens int) string { return strings.Repeat("x", tokens) }

func wantAnswer(t *testing.T, r client.Run) {
	t.Helper()
	if r.Error != nil || r.Output != answer {
		t.Fatalf("the run ended with the output %q and the error %v, want %q", r.Output, r.Error, answer)
	}
}

// eventsOf returns the event stream of a run that has ended.
func eventsOf(g *reinstest.Gateway, r client.Run) string {
	_, body := g.HTTP(http.MethodGet, "/api/runs/"+r.ID+"/events", "", "Accept", "text/event-stream")
	return body
}
