// Package search queries a web search service, Brave or SearXNG, for the built-in agent's search
// tool.
package search

import (
	"net/url"
	"strings"
	"unicode"

	"reins/internal/core/run"
)

// Provider is a kind of search service.
type Provider string

// The providers.
const (
	Brave   Provider = "brave"
	SearXNG Provider = "searxng"
)

// Settings configure the search service. The zero value turns search off.
type Settings struct {
	Provider Provider `json:"provider"`
	APIKey   string   `json:"api_key"`
	// BaseURL is the address of a SearXNG instance, or of a proxy in front of Brave.
	BaseURL string `json:"base_url"`
}

// Check returns a run.FieldError if the settings are invalid.
func (s Settings) Check() error {
	u, err := url.Parse(s.BaseURL)
	switch {
	case s == Settings{}:
		return nil
	case s.Provider != Brave && s.Provider != SearXNG:
		return run.BadField("provider", "must be brave or searxng")
	case s.Provider == Brave && s.APIKey == "":
		return run.BadField("api_key", "is required: a key for the Brave Search API")
	case s.Provider == SearXNG && s.APIKey != "":
		return run.BadField("api_key", "SearXNG takes no key: put a proxy's user and password in base_url")
	case s.Provider == SearXNG && s.BaseURL == "":
		return run.BadField("base_url", "is required: the instance's address, such as http://127.0.0.1:8888")
	case strings.ContainsFunc(s.APIKey, unicode.IsControl):
		return run.BadField("api_key", "holds a line break or another control character")
	case s.BaseURL != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https"):
		return run.BadField("base_url", "must be an http:// or https:// URL")
	}
	return nil
}
