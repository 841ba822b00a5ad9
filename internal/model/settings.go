package model

import (
	"cmp"
	"net/url"
	"strings"
	"unicode"

	"reins/internal/core/run"
)

// API is a wire format.
type API string

// The APIs.
const (
	Anthropic API = "anthropic"
	OpenAI    API = "openai"
	// Responses is OpenAI's Responses API. Reins serves it but never calls a provider with it, so
	// it is always translated.
	Responses API = "responses"
)

// Provider is a model server's settings.
type Provider struct {
	API API `json:"api"`
	// BaseURL ends in /v1 for OpenAI's API, and does not for Anthropic's. It
	// defaults to the API's own service.
	BaseURL string `json:"base_url"`
	APIKey  string `json:"api_key"`
	// IdleTimeout is how long the server may send nothing; 2 minutes by default.
	IdleTimeout run.Duration `json:"idle_timeout"`
	// Valid, if set, reports whether a key that a gateway lent to this runner may still be used.
	Valid func() bool `json:"-"`
}

// Check validates the settings. The error is a run.FieldError.
func (p Provider) Check() error {
	if p.API != Anthropic && p.API != OpenAI {
		return run.BadField("api", "must be anthropic or openai (Ollama, llama.cpp, vLLM and Gemini all speak openai)")
	}
	if strings.ContainsFunc(p.APIKey, unicode.IsControl) {
		return run.BadField("api_key", "holds a line break or another control character")
	}
	u, err := url.Parse(p.BaseURL)
	if p.BaseURL != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return run.BadField("base_url", "must be an http:// or https:// URL")
	}
	return nil
}

// DefaultBaseURL returns the base URL of the vendor's own service for an API.
func DefaultBaseURL(api API) string {
	if api == Anthropic {
		return "https://api.anthropic.com"
	}
	return "https://api.openai.com"
}

// endpoint returns the URL of a path under the API's /v1.
func (p Provider) endpoint(path string) string {
	u, _ := url.Parse(cmp.Or(p.BaseURL, DefaultBaseURL(p.API))) // Check has validated the URL
	u.Path = strings.TrimRight(u.Path, "/")
	if u.Path == "" || p.API == Anthropic && !strings.HasSuffix(u.Path, "/v1") {
		u.Path += "/v1"
	}
	u.Path += path
	return u.String()
}

// Settings describe one model.
type Settings struct {
	Provider string `json:"provider"`
	// Name is the provider's name for the model.
	Name            string   `json:"model"`
	ContextTokens   int      `json:"context_tokens"`
	MaxOutputTokens int      `json:"max_output_tokens"`
	Price           *Price   `json:"price"`
	Fallback        []string `json:"fallback"`
	// TextToolCalls runs a tool call that the model wrote as plain text.
	TextToolCalls bool `json:"text_tool_calls"`

	// Discover makes Reins ask the server which model it serves. Name is used if the server does
	// not say.
	Discover bool `json:"-"`
}

// Price is in US dollars per million tokens. By default, cache reads cost the input price and cache
// writes 1.25 times that.
type Price struct {
	Input      float64  `json:"input"`
	Output     float64  `json:"output"`
	CacheRead  *float64 `json:"cache_read"`
	CacheWrite *float64 `json:"cache_write"`
}

// Cost returns the cost of u in US dollars, or 0 if p is nil.
func (p *Price) Cost(u run.Usage) float64 {
	if p == nil {
		return 0
	}
	read, write := p.Input, 1.25*p.Input
	if p.CacheRead != nil {
		read = *p.CacheRead
	}
	if p.CacheWrite != nil {
		write = *p.CacheWrite
	}
	return (p.Input*float64(u.InputTokens) + p.Output*float64(u.OutputTokens) +
		read*float64(u.CacheReadTokens) + write*float64(u.CacheWriteTokens)) / 1e6
}

// Transcription describes the speech-to-text model. The zero value turns transcription off.
type Transcription struct {
	Provider string `json:"provider"`
	Name     string `json:"model"`
	// Language is an ISO 639-1 code. Without it, the model finds the language itself.
	Language string `json:"language"`
	// PricePerMinute is in US dollars.
	PricePerMinute *float64 `json:"price_per_minute"`
}
