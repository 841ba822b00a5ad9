// Package known has the list prices, context sizes and abilities of hosted models. update.mjs makes
// models.json from the catalogues that LICENSES credits.
package known

import (
	_ "embed"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"reins/internal/base/pattern"
)

// catalogue is searched as text, so that a gateway keeps only its own models in memory.
//
//go:embed models.json
var catalogue string

// Price is in US dollars per million tokens. By default, cache reads cost the input price and cache
// writes 1.25 times that.
type Price struct {
	Input      float64  `json:"input"`
	Output     float64  `json:"output"`
	CacheRead  *float64 `json:"cache_read"`
	CacheWrite *float64 `json:"cache_write"`
}

// Model is what the catalogue says of a model. A zero field is not known.
type Model struct {
	ContextTokens int    `json:"context_tokens"`
	Price         *Price `json:"price"`
	// LongPrice replaces Price for a request whose input has more than LongFrom tokens.
	LongFrom  int64  `json:"long_from"`
	LongPrice *Price `json:"long_price"`
	// PriorityFactor multiplies the cost of a request that is served with priority.
	PriorityFactor float64 `json:"priority_factor"`
	Images         *bool   `json:"images"`
	Reasoning      *bool   `json:"reasoning"`
}

var (
	// versionSuffix names a dated release of a model, or one of OpenRouter's ways to route to it.
	versionSuffix = pattern.Lazy(`(-latest|-\d{8}|-\d{4}-\d\d-\d\d|:(nitro|floor|exacto|online))$`)
	// closedModel has no public weights, so any server that offers it buys it from its maker.
	closedModel = pattern.Lazy(`^(anthropic/|openai/|google/|x-ai/)?(claude-|gpt-\d|o\d|gemini-|grok-)`)
)

// Find returns a provider's model, or the zero Model. For a provider that is not in the catalogue,
// such as a proxy or a local server, it finds only closed models, at their makers' prices.
func Find(provider, name string) Model {
	name = strings.TrimPrefix(strings.ToLower(name), "models/")
	providers := []string{provider}
	if provider == "" && closedModel().MatchString(name) {
		providers = []string{"anthropic", "openai", "gemini", "xai", "openrouter"}
	}
	for _, p := range providers {
		if m, ok := find(p, name); ok {
			return m
		}
	}
	return Model{}
}

// Maker returns the provider whose own service has a model, or "".
func Maker(name string) string {
	for _, provider := range []string{"anthropic", "openai", "gemini", "xai", "deepseek", "mistral"} {
		if _, ok := find(provider, strings.ToLower(name)); ok {
			return provider
		}
	}
	return ""
}

// find prefers the entry with the exact name, then the one with the name less its version, and then
// the one with the longest prefix of it. The name of a family, such as gpt-6, finds the family's
// dearest member, so that a budget holds whichever member answers.
func find(provider, name string) (m Model, ok bool) {
	if provider == "" {
		return m, false
	}
	unversioned := versionSuffix().ReplaceAllString(name, "")
	isFamily := strings.ContainsAny(name, "0123456789")
	var byVersion, byPrefix, byFamily gjson.Result
	longest := 0
	for _, entry := range gjson.Get(catalogue, provider).ForEach {
		for _, other := range entry.Get("names").ForEach {
			switch {
			case other.Str == name:
				return decode(entry)
			case other.Str == unversioned:
				byVersion = entry
			case isFamily && strings.HasPrefix(other.Str, name+"-") && entry.Get("price.output").Num > byFamily.Get("price.output").Num:
				byFamily = entry
			}
		}
		for _, prefix := range entry.Get("prefixes").ForEach {
			if len(prefix.Str) > longest && strings.HasPrefix(name, prefix.Str) {
				byPrefix = entry
				longest = len(prefix.Str)
			}
		}
	}
	for _, entry := range []gjson.Result{byVersion, byPrefix, byFamily} {
		if entry.Exists() {
			return decode(entry)
		}
	}
	return m, false
}

func decode(entry gjson.Result) (m Model, ok bool) {
	err := json.Unmarshal([]byte(entry.Raw), &m)
	return m, err == nil
}
