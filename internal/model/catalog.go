package model

import (
	"cmp"
	"context"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"reins/internal/base/retry"
	"reins/internal/core/run"
)

// Options configure a Catalog. The caller must have validated them.
type Options struct {
	Providers map[string]Provider
	Models    map[string]Settings // by alias
	UserAgent string
	// Backoff is the first wait after a retryable error. The default is half a second.
	Backoff time.Duration
}

// Catalog holds the configured models.
type Catalog struct {
	// FromGateway is set on a runner whose models come from its gateway, and so can appear and
	// disappear.
	FromGateway bool

	models    atomic.Pointer[map[string]*Model]
	client    *http.Client
	userAgent string
	backoff   retry.Backoff
}

// Model is a configured model, with what Reins has learned about it from its server's responses.
type Model struct {
	Alias    string
	settings Settings
	provider Provider
	catalog  *Catalog

	mu         sync.Mutex
	name       string
	discovered bool // the server has answered the request for its models
	window     int
	quirks     quirk
	byLevel    map[run.Thinking]quirk // the levelQuirks learned for each thinking level
	coolUntil  time.Time
}

// NewCatalog makes a catalog. It contacts no server.
func NewCatalog(opts Options) *Catalog {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 512, 256
	c := &Catalog{
		userAgent: opts.UserAgent, backoff: retry.Backoff{Min: cmp.Or(opts.Backoff, 500*time.Millisecond), Max: maxWait},
		// A redirect would carry the key to another host.
		client: &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
	}
	c.Replace(opts.Providers, opts.Models)
	return c
}

// Replace replaces all of the catalog's models.
func (c *Catalog) Replace(providers map[string]Provider, settings map[string]Settings) {
	models := map[string]*Model{}
	for alias, s := range settings {
		m := &Model{Alias: alias, settings: s, provider: providers[s.Provider], catalog: c, name: s.Name, window: s.ContextTokens}
		m.byLevel = map[run.Thinking]quirk{}
		if m.window == 0 {
			m.window = map[API]int{Anthropic: 200_000, OpenAI: 128_000}[m.provider.API]
		}
		if m.provider.API == OpenAI && cmp.Or(m.provider.BaseURL, DefaultBaseURL(OpenAI)) == DefaultBaseURL(OpenAI) {
			m.quirks = completionTokens
		}
		models[alias] = m
	}
	c.models.Store(&models)
}

// Close drops idle connections.
func (c *Catalog) Close() { c.client.CloseIdleConnections() }

// List returns the models, sorted by alias.
func (c *Catalog) List() []*Model {
	return slices.SortedFunc(maps.Values(*c.models.Load()), func(a, b *Model) int { return strings.Compare(a.Alias, b.Alias) })
}

// Find returns a model by its alias, or else by "provider/alias",
// "provider/name" or its name. An empty name means the model called "default",
// or the only one.
func (c *Catalog) Find(name string) (*Model, error) {
	models := *c.models.Load()
	if m := models[cmp.Or(name, DefaultAlias)]; m != nil {
		return m, nil
	}
	var aliases []string
	for _, m := range c.List() {
		ref := m.Ref()
		if name == "" && len(models) == 1 || slices.Contains([]string{ref.Provider + "/" + m.Alias, ref.Provider + "/" + ref.Name, ref.Name}, name) {
			return m, nil
		}
		aliases = append(aliases, m.Alias)
	}
	switch {
	case c.FromGateway:
		return nil, run.Errorf(run.CodeNoModel, "the runner has no key for model %.80q: "+
			"give it models of its own, or have the gateway send one, which needs a provider at an https:// address", name)
	case len(aliases) == 0:
		return nil, run.Errorf(run.CodeNoModel, "no model is set up: %s", SetupHint)
	case name == "":
		return nil, run.Errorf(run.CodeNoModel, "the agent names no model: set its model to one of %s", strings.Join(aliases, ", "))
	}
	return nil, run.Errorf(run.CodeNoModel, "there is no model %.80q: use one of %s", name, strings.Join(aliases, ", "))
}

// Ref names the model as its provider does.
func (m *Model) Ref() run.ModelRef {
	m.mu.Lock()
	defer m.mu.Unlock()
	return run.ModelRef{Provider: m.settings.Provider, Name: m.name}
}

// Configured returns the model's settings and those of its provider.
func (m *Model) Configured() (Settings, Provider) { return m.settings, m.provider }

// Window returns the model's context size in tokens: the configured size, or a smaller one that its
// server has reported.
func (m *Model) Window() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.window
}

// MaxOutput is the most tokens that the model is asked for.
func (m *Model) MaxOutput() int {
	window := m.Window()
	return min(cmp.Or(m.settings.MaxOutputTokens, min(16384, window/4)), window/2)
}

// API is the API that the model's provider speaks.
func (m *Model) API() API { return m.provider.API }

// Chain returns the model followed by its fallbacks.
func (m *Model) Chain() []*Model {
	chain := []*Model{m}
	for _, alias := range m.settings.Fallback {
		if next := (*m.catalog.models.Load())[alias]; next != nil {
			chain = append(chain, next)
		}
	}
	return chain
}

// discover asks the server which model it serves, if Settings.Discover is set and the server has
// not yet answered.
func (m *Model) discover(ctx context.Context) {
	m.mu.Lock()
	asked := m.discovered
	m.mu.Unlock()
	if asked || !m.settings.Discover {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	resp, err := m.send(ctx, http.MethodGet, "/models", requestBody{}, nil)
	if err != nil {
		return // the model call that follows reports the failure
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(resp.Body, 4<<20))
	if err != nil || resp.StatusCode >= http.StatusInternalServerError {
		return // the server may still be loading its model, so ask again next time
	}
	var names []string
	for _, id := range gjson.GetBytes(body, "data.#.id").Array() {
		if !strings.Contains(id.Str, "embed") {
			names = append(names, id.Str)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.discovered = true
	// A long list comes from a hosted service, whose first model is not a sensible default.
	if len(names) > 0 && len(names) <= 20 && !slices.Contains(names, m.name) {
		m.name = names[0]
	}
}
