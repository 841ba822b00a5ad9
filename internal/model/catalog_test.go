package model_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"reins/internal/core/run"
	"reins/internal/model"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
)

func TestProviderCheck(t *testing.T) {
	expect.Contains(t, model.Provider{API: "gemini"}.Check().Error(), "api:")
	expect.Contains(t, model.Provider{API: model.OpenAI, APIKey: "k\n"}.Check().Error(), "api_key:")
	expect.Contains(t, model.Provider{API: model.OpenAI, BaseURL: "box:8080"}.Check().Error(), "base_url:")
}

func TestBaseURLMayEndInV1(t *testing.T) {
	eachAPI(t, func(t *testing.T, api model.API) {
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
