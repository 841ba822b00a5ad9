package model

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"reins/internal/base/retry"
	"reins/internal/core/run"
	"reins/internal/model/known"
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

	service service

	mu   sync.Mutex
	name string
	api  API
	// facts are the catalogue's, except where the settings say otherwise.
	facts known.Model
	// needsName and maybeOllama are set while discover has that question open.
	needsName, maybeOllama bool
	sawOllama              bool // a reply through OpenAI's API came from Ollama
	sawLlama               bool // a reply came from llama.cpp, which has been asked what its template can do
	window                 int
	outputLimit            int // as the server has stated it, or 0
	quirks                 quirk
	byLevel                map[run.Thinking]quirk // the levelQuirks learned for each thinking level
	reportedRate           *float64               // dollars per token, in the latest cost that the server reported
	coolUntil              time.Time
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
		m := c.newModel(s, providers[s.Provider])
		m.Alias = alias
		models[alias] = m
	}
	c.models.Store(&models)
}

func (c *Catalog) newModel(s Settings, p Provider) *Model {
	m := &Model{settings: s, provider: p, catalog: c, service: serviceOf(s.Provider, p), api: p.API, byLevel: map[run.Thinking]quirk{}}
	m.needsName = s.Discover
	m.maybeOllama = m.service.api == Ollama && p.API != Anthropic
	m.setName(s.Name)
	return m
}

// setName names the model, and looks up what is known of it. The caller holds m.mu, or has the only
// reference to m.
func (m *Model) setName(name string) {
	m.name = name
	m.quirks = m.service.startingQuirks(name)
	m.facts = known.Find(m.service.name, name)
	if m.service.api == Ollama {
		m.facts = known.Model{ContextTokens: ollamaContext, Price: m.ollamaPrice()}
	}
	m.applyFacts()
}

// applyFacts lets the settings override the facts, and starts from the result. The caller holds m.mu.
func (m *Model) applyFacts() {
	if m.settings.Price != nil {
		m.facts.Price = m.settings.Price
		m.facts.LongPrice = nil
	}
	m.window = cmp.Or(m.settings.ContextTokens, m.facts.ContextTokens, openAIContext)
	if m.api == Anthropic {
		m.window = cmp.Or(m.settings.ContextTokens, m.facts.ContextTokens, anthropicContext)
	}
	if sees := cmp.Or(m.settings.Images, m.facts.Images); sees != nil && !*sees {
		m.quirks |= noImages
	}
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
	m.mu.Lock()
	defer m.mu.Unlock()
	return min(cmp.Or(m.settings.MaxOutputTokens, min(16384, m.window/4)), m.window/2, cmp.Or(m.outputLimit, m.window))
}

// API is the API through which the model is called, as far as is known yet.
func (m *Model) API() API { return m.target("").api() }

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
