package model_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"reins/internal/core/run"
	"reins/internal/model"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
)

func TestFromEnvironment(t *testing.T) {
	for env, want := range map[string]string{
		"":                                      "discover=false priced=false",
		"ANTHROPIC_API_KEY=+k+&OPENAI_API_KEY=": "anthropic k claude-sonnet-5 discover=false priced=true",
		"OPENAI_API_KEY=k&OLLAMA_HOST=box":      "openai k gpt-5.4 discover=false priced=true",
		"OPENAI_API_KEY=k&REINS_MODEL=m":        "openai k m discover=false priced=false",
		"OPENAI_BASE_URL=http://box/v1":         "openai http://box/v1 gpt-5.4 discover=true priced=false",
		"OLLAMA_HOST=0.0.0.0":                   "openai http://127.0.0.1:11434/v1 llama3.2 discover=true priced=true",
		"OLLAMA_HOST=:9&REINS_MODEL=m":          "openai http://127.0.0.1:9/v1 m discover=false priced=true",
		"OLLAMA_HOST=[::1]":                     "openai http://[::1]:11434/v1 llama3.2 discover=true priced=true",
		"OLLAMA_HOST=https://box/llm/v1/":       "openai https://box/llm/v1 llama3.2 discover=true priced=true",
	} {
		values, _ := url.ParseQuery(env)
		p, s := model.FromEnvironment(values.Get)
		got := fmt.Sprintf("%s %s %s %s discover=%v priced=%v", p.API, p.BaseURL, p.APIKey, s.Name, s.Discover, s.Price != nil)
		expect.Same(t, strings.Join(strings.Fields(got), " "), want)
	}
}

func TestProviderCheck(t *testing.T) {
	expect.Contains(t, model.Provider{API: "ollama"}.Check().Error(), "api:")
	expect.Contains(t, model.Provider{API: model.OpenAI, APIKey: "k\n"}.Check().Error(), "api_key:")
	expect.Contains(t, model.Provider{API: model.OpenAI, BaseURL: "box:8080"}.Check().Error(), "base_url:")
}

func TestBaseURLMayEndInV1(t *testing.T) {
	bothAPIs(t, func(t *testing.T, api model.API) {
		setUp(t, api, modeltest.Say("ok"), func(p *model.Provider, _ *model.Settings) { p.BaseURL += "/v1/" }).mustComplete(chat())
	})
}

func TestFind(t *testing.T) {
	r := setUp(t, model.OpenAI, nil)
	for _, name := range []string{"b", "p/b", "p/model-b", "model-b"} {
		expect.Same(t, r.model(name).Alias, "b")
	}
	for _, name := range []string{"", "c"} {
		_, err := r.catalog.Find(name)
		expect.Contains(t, err.Error(), "one of a, b")
	}
	_, err := model.NewCatalog(model.Options{}).Find("")
	expect.Same(t, run.CodeOf(err), run.CodeNoModel)
	expect.Contains(t, err.Error(), model.SetupHint)
}

func TestDiscoveryOutlastsAServerThatIsLoading(t *testing.T) {
	var asked atomic.Int64
	mux := http.NewServeMux()
	mux.Handle("/", modeltest.Handler(modeltest.Say("ok")))
	mux.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) {
		if asked.Add(1) == 1 {
			http.Error(w, "Loading model", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, `{"data":[{"id":"nomic-embed-text"},{"id":"qwen3"}]}`)
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	r := setUp(t, model.OpenAI, nil, func(p *model.Provider, a *model.Settings) { p.BaseURL, a.Discover = server.URL, true })
	for _, want := range []string{"model-a", "qwen3", "qwen3"} {
		expect.Same(t, r.mustComplete(chat()).Model.Name, want)
	}
	expect.Same(t, asked.Load(), 2)
}
