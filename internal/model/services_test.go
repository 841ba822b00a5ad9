package model_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"reins/internal/model"
	"reins/internal/testkit/expect"
)

func TestFromEnvironment(t *testing.T) {
	for env, want := range map[string]string{
		"":                                      "",
		"ANTHROPIC_BASE_URL=http://box":         "",
		"ANTHROPIC_API_KEY=+k+&OPENAI_API_KEY=": "anthropic https://api.anthropic.com k claude-sonnet-5 priced",
		"OPENAI_API_KEY=k&OLLAMA_HOST=box":      "responses https://api.openai.com/v1 k gpt-5.4 priced",
		"OPENAI_API_KEY=k&REINS_MODEL=gpt-6":    "responses https://api.openai.com/v1 k gpt-6 priced",
		"OPENAI_API_KEY=k&REINS_MODEL=gpt-4o":   "openai https://api.openai.com/v1 k gpt-4o priced",
		"OPENAI_API_KEY=k&REINS_MODEL=m":        "openai https://api.openai.com/v1 k m",
		"OPENAI_BASE_URL=http://box/v1":         "openai http://box/v1 gpt-5.4 discover priced",
		"OLLAMA_HOST=0.0.0.0&GROQ_API_KEY=k":    "ollama http://127.0.0.1:11434 llama3.2 discover priced",
		"OLLAMA_HOST=:9&REINS_MODEL=m":          "ollama http://127.0.0.1:9 m priced",
		"OLLAMA_HOST=:9&REINS_MODEL=m:cloud":    "ollama http://127.0.0.1:9 m:cloud",
		"OLLAMA_HOST=[::1]":                     "ollama http://[::1]:11434 llama3.2 discover priced",
		"OLLAMA_HOST=https://box/llm/v1/":       "ollama https://box/llm llama3.2 discover priced",
		"OPENROUTER_API_KEY=k&REINS_MODEL=a/b":  "openai https://openrouter.ai/api/v1 k a/b priced",
	} {
		values, _ := url.ParseQuery(env)
		p, s := model.FromEnvironment(values.Get)
		got := ""
		if s.Provider != "" {
			catalog := model.NewCatalog(model.Options{Providers: map[string]model.Provider{s.Provider: p}, Models: map[string]model.Settings{"m": s}})
			m := catalog.List()[0]
			got = fmt.Sprintln(m.API(), p.BaseURL, p.APIKey, s.Name, map[bool]string{true: "discover"}[s.Discover], map[bool]string{true: "priced"}[m.Priced()])
		}
		expect.Equal(t, env, strings.Join(strings.Fields(got), " "), want)
	}
}

func TestEveryServiceIsFoundByItsKeyWithAPricedModel(t *testing.T) {
	for _, name := range model.ServiceNames() {
		if model.KeyVariable(name) == "" {
			continue
		}
		p, s := model.FromEnvironment(url.Values{model.KeyVariable(name): {"k"}}.Get)
		expect.Same(t, []any{s.Provider, p.APIKey, p.Check(), model.HasPrice(s, p)}, []any{name, "k", nil, true})
	}
}

func TestAKeyFromTheEnvironmentGoesOnlyToItsOwnService(t *testing.T) {
	getenv := func(string) string { return "key" }
	expect.Same(t, model.Provider{}.WithDefaults("groq", getenv).APIKey, "key")
	expect.Same(t, model.Provider{BaseURL: "http://box/v1"}.WithDefaults("groq", getenv).APIKey, "")
	expect.Same(t, model.Provider{API: model.Anthropic}.WithDefaults("groq", getenv).APIKey, "")
	expect.Same(t, model.Provider{API: model.OpenAI}.WithDefaults("mine", getenv).APIKey, "")
}
