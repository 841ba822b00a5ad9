package importer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"reins/internal/model"
)

// builtInProvider returns the settings of a provider that the source supports without
// configuration, and the variable that holds its API key.
func builtInProvider(name string) (p model.Provider, variable string) {
	variable = variableName(name) + "_API_KEY"
	switch name {
	case "anthropic", "openai":
		return model.Provider{API: model.API(name)}, variable
	case "cerebras":
		return model.Provider{API: model.OpenAI, BaseURL: "https://api.cerebras.ai/v1"}, variable
	case "together":
		return model.Provider{API: model.OpenAI, BaseURL: "https://api.together.xyz/v1"}, variable
	case "google":
		name = "gemini"
		variable = model.KeyVariable(name)
	}
	return p.WithDefaults(name, func(string) string { return "" }), variable
}

// mapProvider adds a provider to f.providers, unless it is there already. A required provider is
// added even if no API key is found.
func (f *Folder) mapProvider(name string, required bool) error {
	if _, done := f.providers[name]; done {
		return nil
	}
	n := f.config.at("models.providers").key(name)
	p, variable := builtInProvider(name)
	url, api := toSetting(n.at("baseUrl")), n.at("api").text()
	needsKey := url == "" && name != "ollama"
	switch {
	case api == "anthropic-messages":
		p.API, p.BaseURL = model.Anthropic, url
	case api == "ollama" || api == "" && name == "ollama":
		p.API, p.BaseURL = model.Ollama, cmp.Or(url, p.BaseURL)
	case api == "google-generative-ai" && name == "google" && (url == "" || strings.HasPrefix(p.BaseURL, url)):
	case api == "" && url == "" && p.API == "":
		return fmt.Errorf("the address of %.80q is not known: add it under providers, if it speaks OpenAI's or Anthropic's API", name)
	case api == "":
		p.API, p.BaseURL = cmp.Or(p.API, model.OpenAI), cmp.Or(url, p.BaseURL)
	case api == "openai-completions" || api == "openai-responses" && name == "openai":
		p.API, p.BaseURL = model.OpenAI, cmp.Or(url, p.BaseURL)
	case api == "openai-responses":
		p.API, p.BaseURL = model.Responses, cmp.Or(url, p.BaseURL)
	default:
		return fmt.Errorf("the API of %.80q, %.40q, is not OpenAI's, Anthropic's or Ollama's", name, api)
	}
	// Without a base URL, this provider's key would be sent to OpenAI or Anthropic.
	if p.BaseURL == "" && name != string(p.API) {
		return fmt.Errorf("provider %.80q has no baseUrl", name)
	}
	if key := n.at("apiKey"); key != nil {
		p.APIKey = f.mapSecret(key, variable)
	} else {
		p.APIKey = cmp.Or(f.profileKey(name, variable), f.mapSecret(nil, variable))
	}
	if p.APIKey == "" && needsKey && !required {
		return fmt.Errorf("there is no API key for %.80q", name)
	} else if p.APIKey == "" && needsKey {
		p.APIKey = "${" + variable + "}"
	}
	if err := (model.Provider{API: p.API, BaseURL: f.urlForCheck(p.BaseURL), APIKey: p.APIKey}).Check(); err != nil {
		return fmt.Errorf("provider %.80q: %w", name, err)
	}
	f.providers[name] = p
	return nil
}

// qualifyModel turns an alias or a bare model name into provider/model.
func (f *Folder) qualifyModel(name string) string {
	for ref, n := range f.config.at("agents.defaults.models").members() {
		if strings.EqualFold(n.at("alias").peek(), name) {
			name = ref
		}
	}
	if strings.Contains(name, "/") {
		return name
	}
	for provider, n := range f.config.at("models.providers").members() {
		if slices.ContainsFunc(n.at("models").list(), func(m *node) bool { return m.at("id").peek() == name }) {
			return provider + "/" + name
		}
	}
	provider, _, _ := strings.Cut(f.sourceDefaultModel(), "/")
	return provider + "/" + name
}

// sourceDefaultModel returns the model that the source uses when its config names none.
func (f *Folder) sourceDefaultModel() string {
	if f.product == "openclaw" {
		return "openai/gpt-6-astra"
	}
	return "anthropic/claude-opus-4-5"
}

// mapModel adds a model to f.models, unless it is there already, and returns its alias. If Reins
// cannot use the model, mapModel adds a note and returns "".
func (f *Folder) mapModel(name string, required bool) string {
	if name == "" {
		return ""
	}
	ref := f.qualifyModel(name)
	if alias := f.aliases[ref]; alias != "" {
		return alias
	}
	provider, id, _ := strings.Cut(ref, "/")
	err := errors.New("it does not name a single model")
	if id != "" && !strings.ContainsAny(ref, "*$") {
		err = f.mapProvider(provider, required)
	}
	if err != nil {
		f.addNote("model %.100q is left out: %v", ref, err)
		return ""
	}
	m := model.Settings{Provider: provider, Name: id}
	for _, n := range f.config.at("models.providers").key(provider).at("models").list() {
		if n.at("id").peek() == id {
			mapModelDetails(&m, n)
		}
	}
	alias := f.config.at("agents.defaults.models").key(ref).at("alias").text()
	if _, taken := f.models[alias]; taken || !plainKey.MatchString(alias) {
		alias = ref
	}
	f.aliases[ref] = alias
	f.models[alias] = m
	return alias
}

func mapModelDetails(m *model.Settings, n *node) {
	for _, key := range []string{"id", "name", "input", "reasoning"} { // Reins needs none of them
		n.at(key).markRead()
	}
	if tokens := int(n.at("contextTokens", "contextWindow").number()); tokens > 0 {
		m.ContextTokens = max(tokens, 2048)
	}
	m.MaxOutputTokens = int(n.at("maxTokens").number())
	price := model.Price{Input: n.at("cost.input").number(), Output: n.at("cost.output").number()}
	if read := n.at("cost.cacheRead").number(); read > 0 {
		price.CacheRead = &read
	}
	if write := n.at("cost.cacheWrite").number(); write > 0 {
		price.CacheWrite = &write
	}
	// The source writes zeros for a price that it does not know.
	if price.Input+price.Output > 0 {
		m.Price = &price
	}
}

// mapModelChoice maps a setting that is either a model's name or a primary model with fallbacks. It
// returns the alias of the first model that Reins can use.
func (f *Folder) mapModelChoice(n *node) string {
	first := f.mapModel(f.expandNode(cmp.Or(n.at("primary"), n)), true)
	var rest []string
	for _, fallback := range n.at("fallbacks").list() {
		alias := f.mapModel(f.expandNode(fallback), false)
		if first == "" {
			first = alias
		} else if alias != "" && alias != first {
			appendUnique(&rest, alias)
		}
	}
	if m := f.models[first]; m.Fallback == nil && rest != nil {
		m.Fallback = rest
		f.models[first] = m
	} else if rest != nil && !slices.Equal(m.Fallback, rest) {
		f.addNote("%s: the fallbacks are left out, since in Reins they belong to the model, and %s has others", n.path, first)
	}
	return first
}

// mapOtherModels maps the remaining declared models, which no agent starts with but a user can
// switch to.
func (f *Folder) mapOtherModels() {
	for provider, n := range f.config.at("models.providers").members() {
		for _, m := range n.at("models").list() {
			f.mapModel(provider+"/"+m.at("id").peek(), false)
		}
	}
	for ref := range f.config.at("agents.defaults.models").members() {
		f.mapModel(ref, false)
	}
	f.Models = slices.Sorted(maps.Keys(f.models))
	unpriced := slices.DeleteFunc(slices.Clone(f.Models), func(alias string) bool { return f.models[alias].Price != nil })
	if len(unpriced) > 0 {
		f.addNote("models with no price, whose budgets count tokens and not dollars: %s", strings.Join(unpriced, ", "))
	}
}

func (f *Folder) mapTranscription() model.Transcription {
	media := f.config.at("tools.media")
	if media.at("audio.enabled").isFalse() {
		return model.Transcription{}
	}
	shared := slices.DeleteFunc(slices.Clone(media.at("models").list()), func(n *node) bool {
		return !slices.ContainsFunc(n.at("capabilities").list(), func(c *node) bool { return c.peek() == "audio" })
	})
	for _, n := range slices.Concat(media.at("audio.models").list(), shared) {
		provider := n.at("provider").peek()
		if !slices.Contains([]string{"openai", "groq", "mistral"}, provider) || n.at("model").peek() == "" || n.at("baseUrl") != nil {
			continue
		}
		if f.mapProvider(provider, false) == nil && f.providers[provider].API == model.OpenAI {
			n.at("capabilities").markRead()
			language := cmp.Or(n.at("language"), media.at("audio.language"))
			return model.Transcription{Provider: n.at("provider").text(), Name: toSetting(n.at("model")), Language: toSetting(language)}
		}
	}
	return model.Transcription{}
}
