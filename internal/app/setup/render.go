package setup

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"reins/internal/core/run"
)

// Render validates the answers and returns the file's text, with the variables that it refers to
// but the environment does not set.
func (p *Plan) Render() (text string, unset []Variable, err error) {
	if err := p.applyDefaults(); err != nil {
		return "", nil, err
	}
	var f configWriter
	f.line("# Reins reads this file and never writes it. `reins doctor` checks it.")
	f.line("# ${NAME} comes from the environment, or from .env in the data folder.")
	if p.WriteDataDir {
		f.line("\ndata_dir: %s", quote(p.DataDir))
	}
	p.renderModel(&f)
	p.renderAgent(&f)
	p.renderChannel(&f)
	f.line("\n# listen: 127.0.0.1:18789")
	f.line("# retention: {runs: 90d}")
	return f.String(), slices.DeleteFunc(f.variables, func(v Variable) bool { return p.getenv(v.Name) != "" }), nil
}

func (p *Plan) renderModel(f *configWriter) {
	if p.Provider == none {
		f.line("\n# With no models here, ANTHROPIC_API_KEY, OPENAI_API_KEY or OLLAMA_HOST gives one.")
		f.line("# providers:\n#   local: {api: openai, base_url: \"http://127.0.0.1:8080/v1\"}")
		f.line("# models:\n#   default: {provider: local, model: qwen, price: {input: 0, output: 0}}")
		return
	}
	provider, m := p.chosenModel()
	f.line("\nproviders:\n  %s:\n    api: %s", p.Provider, provider.API)
	if name := p.baseURLVariable(); name != "" {
		f.writeVariable(Variable{key: "base_url", Name: name})
	} else if provider.BaseURL != "" {
		f.line("    base_url: %s", quote(provider.BaseURL))
	}
	switch key := p.providerVariable("_API_KEY"); {
	case p.Provider == "ollama":
	case p.Provider == "openai" && provider.BaseURL != "" && (p.BaseURL != "" || p.getenv(key) == ""):
		// The user's OpenAI key must not be sent to another server.
		f.line(`    # api_key: "${MODEL_API_KEY}"  # if the server wants one`)
	default:
		f.writeVariable(Variable{"api_key", key, "your key for the provider's API"})
	}
	f.line("\nmodels:\n  default:  # for each agent that names no model\n    provider: %s\n    model: %s", p.Provider, quote(m.Name))
	if m.ContextTokens != 0 {
		f.line("    context_tokens: %d", m.ContextTokens)
	}
	if m.Price == nil {
		f.line("    # price: {input: 0, output: 0}  # USD for a million tokens; budgets in dollars need it")
		return
	}
	cached := ""
	if m.Price.CacheRead != nil {
		cached = fmt.Sprint(", cache_read: ", *m.Price.CacheRead)
	}
	f.line("    price: {input: %v, output: %v%s}  # USD for a million tokens", m.Price.Input, m.Price.Output, cached)
}

func (p *Plan) renderAgent(f *configWriter) {
	f.line("\nagents:\n  main:\n    runtime: builtin")
	if p.Workspace != "" {
		f.line("    workspace: %s", quote(p.Workspace))
	} else {
		f.line("    # workspace: ~/work  # by default, workspaces/main in the data folder")
	}
	defaults := run.Budget{}.OrDefault()
	f.line("    # budget: {usd: %v, daily_usd: %v}  # for a run and for a day; these are the defaults", *defaults.USD, *defaults.DailyUSD)
	f.line("    # It reads and writes in its workspace, and asks before all else that no rule allows.")
	f.line("    # policy:\n    #   rules:\n    #     - {action: RUN_SHELL_FREEFORM, command: \"git status\", effect: allow}")
}

func (p *Plan) renderChannel(f *configWriter) {
	if p.Channel == none {
		f.line("\n# channels:\n#   telegram: {token: \"${TELEGRAM_BOT_TOKEN}\", owner: \"123456789\"}")
		return
	}
	f.line("\nchannels:\n  %s:", p.Channel)
	s := chatServices()[p.Channel]
	for _, v := range s.secrets {
		f.writeVariable(v)
	}
	if p.Owner != "" {
		f.line("    owner: %s  # who may use the agent's tools, and approve", quote(p.Owner))
	} else {
		f.line("    owner: []  # your %s", s.ownerHint)
	}
}

// configWriter builds a config's text and collects the variables that the text refers to.
type configWriter struct {
	strings.Builder
	variables []Variable
}

func (f *configWriter) line(format string, args ...any) {
	fmt.Fprintf(&f.Builder, format+"\n", args...)
}

func (f *configWriter) writeVariable(v Variable) {
	f.variables = append(f.variables, v)
	f.line(`    %s: "${%s}"`, v.key, v.Name)
}

// quote returns a YAML string that package config reads back as s, with no variables expanded.
func quote(s string) string { return strconv.Quote(strings.ReplaceAll(s, "${", "$${")) }
