// Package model talks to language models over the Anthropic Messages and OpenAI
// chat APIs: wire formats, streaming, retries and fallback. Callers deal in
// run.Message, which belongs to neither API.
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
	// Responses is OpenAI's other API. Only callers speak it, so it is always translated.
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
	// Valid, if set, says whether a key that was lent may still be used.
	Valid func() bool `json:"-"`
}

// Check refuses unusable settings with a run.FieldError.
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

// UsualURL is the address of an API's own service.
func UsualURL(api API) string {
	if api == Anthropic {
		return "https://api.anthropic.com"
	}
	return "https://api.openai.com"
}

// endpoint returns the URL of a path under the API's /v1.
func (p Provider) endpoint(path string) string {
	u, _ := url.Parse(cmp.Or(p.BaseURL, UsualURL(p.API))) // Check has seen it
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

	// Discover asks the server which model it has, and uses Name if it will not say.
	Discover bool `json:"-"`
}

// Price is in US dollars for a million tokens. Where a cache price is not
// given, the input price stands for reads, and 1.25 times it for writes.
type Price struct {
	Input      float64  `json:"input"`
	Output     float64  `json:"output"`
	CacheRead  *float64 `json:"cache_read"`
	CacheWrite *float64 `json:"cache_write"`
}

// Cost prices some usage. With no price, it is 0.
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

// Transcription describes the model that turns speech into text. The zero value is none.
type Transcription struct {
	Provider string `json:"provider"`
	Name     string `json:"model"`
	// Language is an ISO 639-1 code. Without it, the model finds the language itself.
	Language string `json:"language"`
	// PricePerMinute is in US dollars.
	PricePerMinute *float64 `json:"price_per_minute"`
}
