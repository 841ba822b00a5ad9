package model

import (
	"cmp"
	"net"
	"net/url"
	"strings"
)

// DefaultAlias is the model of an agent that names none.
const DefaultAlias = "default"

// SetupHint says how to give Reins a model.
const SetupHint = "set ANTHROPIC_API_KEY, OPENAI_API_KEY (with OPENAI_BASE_URL for another server) or OLLAMA_HOST, " +
	"and REINS_MODEL to choose the model; or name a model in reins.yaml"

// FromEnvironment returns the provider and model that the variables named in SetupHint select.
// Settings.Provider is empty if none is set.
func FromEnvironment(getenv func(string) string) (Provider, Settings) {
	env := func(name string) string { return strings.TrimSpace(getenv(name)) }
	var p Provider
	var s Settings
	switch {
	case env("ANTHROPIC_API_KEY") != "":
		p = Provider{API: Anthropic, APIKey: env("ANTHROPIC_API_KEY"), BaseURL: env("ANTHROPIC_BASE_URL")}
		s = Settings{Provider: "anthropic", Name: "claude-sonnet-5", Price: &Price{Input: 2, Output: 10, CacheRead: new(0.2)}}
	case env("OPENAI_BASE_URL") != "":
		p = Provider{API: OpenAI, APIKey: env("OPENAI_API_KEY"), BaseURL: env("OPENAI_BASE_URL")}
		s = Settings{Provider: "openai", Name: "gpt-5.4", Discover: true}
	case env("OPENAI_API_KEY") != "":
		p = Provider{API: OpenAI, APIKey: env("OPENAI_API_KEY")}
		s = Settings{Provider: "openai", Name: "gpt-5.4", Price: &Price{Input: 2.5, Output: 15, CacheRead: new(0.25)}}
	case env("OLLAMA_HOST") != "":
		p = Provider{API: OpenAI, BaseURL: ollamaURL(env("OLLAMA_HOST"))}
		s = Settings{Provider: "ollama", Name: "llama3.2", Discover: true, ContextTokens: 32768}
	}
	if name := env("REINS_MODEL"); name != "" {
		if name != s.Name {
			s.Price = nil
		}
		s.Name = name
		s.Discover = false
	}
	if s.Provider == "ollama" {
		s.Price = &Price{}
	}
	return p, s
}

// ollamaURL reads OLLAMA_HOST, in which the scheme, host and port are each optional.
func ollamaURL(host string) string {
	scheme := strings.Contains(host, "://")
	if !scheme {
		host = "http://" + host
	}
	u, err := url.Parse(host)
	if err != nil {
		return host // Provider.Check reports the invalid URL
	}
	name, port := u.Hostname(), u.Port()
	if name == "" || name == "0.0.0.0" || name == "::" {
		name = "127.0.0.1"
	}
	if !scheme || port != "" {
		u.Host = net.JoinHostPort(name, cmp.Or(port, "11434"))
	}
	u.Path = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), "/v1") + "/v1"
	return u.String()
}
