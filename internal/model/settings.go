package model

import (
	"cmp"
	"net/url"
	"slices"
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
	// Responses is OpenAI's Responses API. OpenAI is its chat API, from which a model that needs
	// Responses is moved unasked.
	Responses API = "responses"
	Ollama    API = "ollama"
)

// Provider is a model server's settings.
type Provider struct {
	API API `json:"api"`
	// BaseURL ends in /v1 for OpenAI's API, and does not for Anthropic's. It
	// defaults to the API's own service.
	BaseURL string `json:"base_url"`
	APIKey  string `json:"api_key"`
	// IdleTimeout is how long the server may send nothing. The default depends on the API.
	IdleTimeout run.Duration `json:"idle_timeout"`
	// Valid, if set, reports whether a key that a gateway lent to this runner may still be used.
	Valid func() bool `json:"-"`
}

// Check validates the settings. The error is a run.FieldError.
func (p Provider) Check() error {
	if !slices.Contains([]API{Anthropic, OpenAI, Responses, Ollama}, p.API) {
		return run.BadField("api", "must be anthropic, openai (which llama.cpp, vLLM and most others speak), responses or ollama")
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

// URL returns the provider's address: BaseURL, or that of its API's own service.
func (p Provider) URL() string {
	return cmp.Or(p.BaseURL, serviceNamed(string(p.API)).baseURL, serviceNamed(string(OpenAI)).baseURL)
}

// endpoint returns the URL of a path under the API's /v1, or of one of Ollama's or llama.cpp's own
// paths, which are beside it.
func (p Provider) endpoint(path string) string {
	u, _ := url.Parse(p.URL()) // Check has validated the URL
	u.Path = strings.TrimRight(u.Path, "/")
	root := strings.TrimSuffix(u.Path, "/v1")
	switch {
	case strings.HasPrefix(path, "/api/") || path == "/props":
		u.Path = root
	case u.Path == "" || p.API == Anthropic || p.API == Ollama:
		u.Path = root + "/v1"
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
	// Images says whether the model can see images, in place of what the catalogue or the server says.
	Images *bool `json:"images,omitempty"`
	// TextToolCalls runs a tool call that the model wrote as plain text.
	TextToolCalls bool `json:"text_tool_calls"`

	// Discover makes Reins ask the server which model it serves. Name is used if the server does
	// not say.
	Discover bool `json:"-"`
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
