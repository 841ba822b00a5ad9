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
const SetupHint = "set ANTHROPIC_API_KEY, OPENAI_API_KEY (with OPENAI_BASE_URL for another server), OLLAMA_HOST or the key of " +
	"OpenRouter, Gemini, Groq, DeepSeek, Mistral or xAI, and REINS_MODEL to choose the model; or name a model in reins.yaml"

// FromEnvironment returns the first well-known provider whose variables are set, and its default
// model or REINS_MODEL. Settings.Provider is empty if none is set.
func FromEnvironment(getenv func(string) string) (Provider, Settings) {
	name := strings.TrimSpace(getenv("REINS_MODEL"))
	for _, s := range services {
		if p, ok := ProviderFromEnvironment(s.name, getenv); ok {
			discover := name == "" && (s.api == Ollama || s.api == OpenAI && p.BaseURL != s.baseURL)
			return p, Settings{Provider: s.name, Name: cmp.Or(name, s.defaultModel), Discover: discover}
		}
	}
	return Provider{}, Settings{}
}

// ProviderFromEnvironment returns a well-known provider as its variables describe it, and whether
// they select it. Anthropic is selected only by its key, because other programs set its address too.
func ProviderFromEnvironment(name string, getenv func(string) string) (p Provider, selected bool) {
	env := func(name string) string { return strings.TrimSpace(getenv(name)) }
	s := serviceNamed(name)
	if s.api == Ollama {
		return p.WithDefaults(name, env), env(s.urlVariable) != ""
	}
	p.APIKey = env(s.keyVariable)
	if s.urlVariable != "" {
		p.BaseURL = env(s.urlVariable)
	}
	return p.WithDefaults(name, env), p.APIKey != "" || p.BaseURL != "" && s.api != Anthropic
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
		u.Host = net.JoinHostPort(name, cmp.Or(port, ollamaPort))
	}
	u.Path = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), "/v1")
	return u.String()
}
