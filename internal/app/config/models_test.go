package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"reins/internal/app/config"
	"reins/internal/testkit/expect"
)

func TestModelsNeedLittleConfig(t *testing.T) {
	for _, c := range []struct{ text, alias, want string }{
		{"models: {default: {model: gpt-6}}", "default", "gpt-6 openai https://api.openai.com/v1 openai-key"},
		{"agents: {main: {model: gpt-6}}", "gpt-6", "gpt-6 openai https://api.openai.com/v1 openai-key"},
		{"agents: {main: {model: groq/qwen/qwen3-32b}}", "groq/qwen/qwen3-32b", "qwen/qwen3-32b openai https://api.groq.com/openai/v1 groq-key"},
		{"models: {m: {provider: ollama, model: qwen3}}", "m", "qwen3 ollama http://127.0.0.1:11434 "},
		{"providers: {mistral: {api_key: mine}}\nmodels: {m: {provider: mistral, model: x}}", "m", "x openai https://api.mistral.ai/v1 mine"},
		{"providers: {groq: {base_url: 'http://box/v1'}}\nmodels: {m: {provider: groq, model: x}}", "m", "x openai http://box/v1 "},
	} {
		loaded := load(t, source(t, c.text, "OPENAI_API_KEY", "openai-key", "GROQ_API_KEY", "groq-key"))
		m := loaded.Models[c.alias]
		p := loaded.Providers[m.Provider]
		expect.Equal(t, c.text, fmt.Sprint(m.Name, " ", p.API, " ", p.BaseURL, " ", p.APIKey), c.want)
	}
}

func TestAMissingKeyNamesItsVariable(t *testing.T) {
	_, err := config.Load(source(t, "models:\n  m: {provider: xai, model: grok-4.7}"))
	expect.Contains(t, fmt.Sprint(err), ":2: models.m: its provider, xai, needs a key: set XAI_API_KEY")
}

func TestAKeyIsFoundInTheDataFolder(t *testing.T) {
	s := source(t, "{}")
	s.DataDir = t.TempDir()
	expect.OK(t, os.WriteFile(filepath.Join(s.DataDir, ".env"), []byte("DEEPSEEK_API_KEY=from-the-file\n"), 0o600))
	expect.Same(t, load(t, s).Providers["deepseek"].APIKey, "from-the-file")
}
