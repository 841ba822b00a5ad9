package known

import (
	"encoding/json"
	"testing"

	"github.com/tidwall/gjson"

	"reins/internal/testkit/expect"
)

func TestEveryEntryDecodes(t *testing.T) {
	expect.Same(t, json.Valid([]byte(catalogue)), true)
	for provider, entries := range gjson.Parse(catalogue).ForEach {
		for _, entry := range entries.Array() {
			if m, ok := decode(entry); entries.IsArray() && (!ok || m.Price != nil && (m.Price.Input < 0 || m.Price.Output < 0) || m.LongPrice != nil && m.LongFrom == 0) {
				t.Errorf("%s: %s", provider.Str, entry.Raw)
			}
		}
	}
}

func TestNamesAsPeopleWriteThem(t *testing.T) {
	for _, c := range []struct{ provider, name, sameAs string }{
		{"openai", "gpt-6-sol-2026-09-01", "gpt-6-sol"},
		{"openai", "GPT-6-Sol", "gpt-6-sol"},
		{"openai", "gpt-6", "gpt-6-astra"}, // the dearest of its family
		{"anthropic", "claude-haiku-4-5-20251001", "claude-haiku-4-5"},
		{"gemini", "models/gemini-3.8-flash", "gemini-3.8-flash"},
		{"openrouter", "anthropic/claude-sonnet-5:nitro", "anthropic/claude-sonnet-5"},
	} {
		want := Find(c.provider, c.sameAs)
		if want.Price == nil || want.ContextTokens == 0 {
			t.Fatalf("%s is not known", c.sameAs)
		}
		expect.Same(t, Find(c.provider, c.name), want)
	}
}

func TestOnlyClosedModelsArePricedOnAnUnknownServer(t *testing.T) {
	expect.Same(t, Find("", "claude-sonnet-5"), Find("anthropic", "claude-sonnet-5"))
	for _, name := range []string{"gpt-oss-20b", "openai/gpt-oss-120b", "qwen/qwen3-32b", "mistral-nemo", "gpt", ""} {
		expect.Same(t, Find("", name), Model{})
	}
}

func TestMaker(t *testing.T) {
	for name, want := range map[string]string{"gpt-6": "openai", "claude-opus-5": "anthropic", "grok-4.7": "xai", "smart": "", "claude": "", "": ""} {
		expect.Same(t, Maker(name), want)
	}
}
