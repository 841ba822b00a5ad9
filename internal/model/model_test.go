package model_test

import (
	"context"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"reins/internal/core/run"
	"reins/internal/model"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const apiKey = "sk-test/0123456789"

// fixture is a catalog of two models, a and b, on one fake server.
type fixture struct {
	*modeltest.Server
	t       *testing.T
	catalog *model.Catalog
}

// A tweak changes the provider, or model a.
type tweak func(*model.Provider, *model.Settings)

func fallback(_ *model.Provider, a *model.Settings) { a.Fallback = []string{"b"} }

func eachAPI(t *testing.T, test func(*testing.T, model.API)) {
	for _, api := range []model.API{model.Anthropic, model.OpenAI, model.Responses} {
		t.Run(string(api), func(t *testing.T) { test(t, api) })
	}
}

func setUp(t *testing.T, api model.API, script modeltest.Script, tweaks ...tweak) fixture {
	server := modeltest.New(t, script)
	p := model.Provider{API: api, BaseURL: server.URL, APIKey: apiKey}
	a := model.Settings{Provider: "p", Name: "model-a"}
	for _, tweak := range tweaks {
		tweak(&p, &a)
	}
	catalog := model.NewCatalog(model.Options{
		Providers: map[string]model.Provider{"p": p},
		Models:    map[string]model.Settings{"a": a, "b": {Provider: "p", Name: "model-b"}},
		Backoff:   100 * time.Microsecond,
	})
	t.Cleanup(catalog.Close)
	return fixture{server, t, catalog}
}

// call records one call of Complete: what its listener received, and what it returned.
type call struct {
	run.Message
	err      error
	streamed string // since the last retry
	notices  []string
	charged  run.Usage
	onSay    func()
	onRetry  func()
}

func (c *call) StreamText(delta string) {
	c.streamed += delta
	if c.onSay != nil {
		c.onSay()
	}
}

func (c *call) ReserveCall(_ context.Context, asked run.Call) (run.Reservation, error) {
	return run.Reservation{Usage: run.Usage{OutputTokens: int64(asked.MaxOutput)}}, nil
}

func (c *call) SanitizeJSON(_ context.Context, body []byte) ([]byte, error) { return body, nil }

func (c *call) Charge(_ run.Reservation, u run.Usage) { c.charged = c.charged.Add(u) }

func (c *call) Notify(_ context.Context, kind run.NoticeKind, message string) error {
	c.notices = append(c.notices, message)
	if kind != run.NoticeRetry {
		return nil
	}
	c.streamed = ""
	if c.onRetry != nil {
		c.onRetry()
	}
	return nil
}

func (r fixture) model(alias string) *model.Model {
	m, err := r.catalog.Find(alias)
	if err != nil {
		panic(err)
	}
	return m
}

func (r fixture) complete(ctx context.Context, alias string, req model.Request, c *call) *call {
	c.Message, c.err = r.model(alias).Complete(ctx, req, c)
	return c
}

func (r fixture) try(req model.Request) *call { return r.complete(r.t.Context(), "a", req, &call{}) }

// mustComplete is try for a call that must succeed.
func (r fixture) mustComplete(req model.Request) *call {
	r.t.Helper()
	c := r.try(req)
	if c.err != nil {
		r.t.Fatal(c.err)
	}
	return c
}

func (r fixture) last() modeltest.Request { return r.Requests()[len(r.Requests())-1] }

// sent returns part of the latest request's body.
func (r fixture) sent(path string) string { return gjson.GetBytes(r.last().Body, path).Raw }

// chat returns a request with a greeting followed by the later messages.
func chat(later ...run.Message) model.Request {
	return model.Request{
		Messages: append([]run.Message{user("hi")}, later...),
		Tools:    []model.Tool{{Name: "read_file", Schema: []byte(`{"type":"object"}`)}},
	}
}

func user(text string) run.Message { return run.TextMessage(run.RoleUser, text) }

// withResults returns a message followed by a result for each of its tool calls.
func withResults(m run.Message) []run.Message {
	messages := []run.Message{m}
	for _, c := range m.Calls() {
		messages = append(messages, run.Message{Role: run.RoleTool, Blocks: []run.Block{{Type: run.BlockToolResult, ID: c.ID, Name: c.Name, Text: "ok"}}})
	}
	return messages
}

func (c *call) failed(t *testing.T, code run.Code, words string) {
	t.Helper()
	if run.CodeOf(c.err) != code {
		t.Fatalf("got %q: %v; want %s", run.CodeOf(c.err), c.err, code)
	}
	expect.Contains(t, c.err.Error(), words)
}
