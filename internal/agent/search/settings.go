// Package search asks a web search service.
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

// Settings name the service. The zero value is none.
type Settings struct {
	Provider Provider `json:"provider"`
	APIKey   string   `json:"api_key"`
	// BaseURL is a SearXNG instance's address, or a proxy's that stands for Brave.
	BaseURL string `json:"base_url"`
}

// Check refuses unusable settings with a run.FieldError.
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
