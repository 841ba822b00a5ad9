package model

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"reins/internal/base/pattern"
	"reins/internal/core/run"
	"reins/internal/model/known"
)

// ollamaCodec speaks Ollama's own API. Ollama also has OpenAI's, but there it takes no context size,
// and cuts a longer prompt without saying so.
type ollamaCodec struct{}

type ollamaRequest struct {
	Model  string `json:"model"`
	Stream bool   `json:"stream"`
	// Truncate and Shift are sent as false, so that Ollama reports a full context and drops nothing.
	Truncate bool            `json:"truncate"`
	Shift    bool            `json:"shift"`
	Think    json.RawMessage `json:"think,omitempty"`
	Format   json.RawMessage `json:"format,omitempty"`
	Options  ollamaOptions   `json:"options"`
	Tools    []openAITool    `json:"tools,omitempty"`
	Messages []ollamaMessage `json:"messages"`
}

type ollamaOptions struct {
	Context     int      `json:"num_ctx"`
	MaxOutput   int      `json:"num_predict"`
	Temperature *float64 `json:"temperature,omitempty"`
	TopP        *float64 `json:"top_p,omitempty"`
	Stop        []string `json:"stop,omitempty"`
}

type ollamaMessage struct {
	Role       run.Role     `json:"role"`
	Content    string       `json:"content"`
	Thinking   string       `json:"thinking,omitempty"`
	Images     [][]byte     `json:"images,omitempty"`
	ToolCalls  []ollamaCall `json:"tool_calls,omitempty"`
	ToolName   string       `json:"tool_name,omitempty"`
	ToolCallID string       `json:"tool_call_id,omitempty"`
}

type ollamaCall struct {
	ID       string         `json:"id"`
	Function ollamaFunction `json:"function"`
}

type ollamaFunction struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
}

func (ollamaCodec) path() string { return "/api/chat" }

func (ollamaCodec) encode(req Request, t target) (body []byte, warnings []string) {
	out := ollamaRequest{
		Model: t.ref.Name, Stream: true, Format: req.Format,
		Options: ollamaOptions{t.window, t.maxOutput, req.Temperature, req.TopP, req.Stop},
	}
	switch {
	case req.Thinking == run.ThinkingOff || req.Thinking != "" && t.has(olderThinking):
		out.Think = run.JSON(req.Thinking != run.ThinkingOff)
	case req.Thinking != "":
		out.Think = run.JSON(req.Thinking)
	}
	if !req.Choice.None {
		out.Tools = openAITools(req.Tools)
	}
	if len(out.Tools) > 0 && req.Choice != (Choice{}) {
		warnings = append(warnings, "cannot be told which tools to call, so it chooses for itself")
	}
	if req.System != "" {
		out.Messages = append(out.Messages, ollamaMessage{Role: "system", Content: req.System})
	}
	for _, m := range normalizeMessages(req.Messages) {
		out.Messages = append(out.Messages, toOllama(m, t))
	}
	return run.JSON(out), warnings
}

func toOllama(m run.Message, t target) ollamaMessage {
	out := ollamaMessage{Role: m.Role}
	var texts []string
	for _, b := range m.Blocks {
		switch b.Type {
		case run.BlockText:
			texts = append(texts, b.Text)
		case run.BlockFile:
			out.Images = append(out.Images, b.Data)
		case run.BlockThinking:
			if m.Model == t.ref {
				out.Thinking += b.Text
			}
		case run.BlockToolCall:
			out.ToolCalls = append(out.ToolCalls, ollamaCall{b.ID, ollamaFunction{toolName(b.Name), b.Input}})
		case run.BlockToolResult:
			texts = append(texts, b.Text)
			out.ToolName, out.ToolCallID = b.Name, b.ID
		}
	}
	out.Content = strings.Join(texts, "\n\n")
	return out
}

func (ollamaCodec) decode(r *reply, data gjson.Result) error {
	message := data.Get("message")
	if thinking := message.Get("thinking").Str; thinking != "" {
		r.extend(run.BlockThinking, thinking)
	}
	r.thinkTags.write(r, message.Get("content").Str)
	for _, call := range message.Get("tool_calls").ForEach { // each arrives whole
		p := r.open(run.BlockToolCall, -1)
		p.id = call.Get("id").Str
		p.name = call.Get("function.name").Str
		r.size += len(p.id) + len(p.name)
		r.write(p, call.Get("function.arguments").Raw)
	}
	if r.done = data.Get("done").Bool(); !r.done {
		return nil
	}
	r.usage.InputTokens = tokenCount(data, "prompt_eval_count")
	r.usage.OutputTokens = tokenCount(data, "eval_count")
	r.stop = run.StopEnd
	if data.Get("done_reason").Str == "length" {
		r.stop = run.StopLength
	}
	return nil
}

// ollamaFingerprint is in each event that Ollama sends through OpenAI's API.
const ollamaFingerprint = "fp_ollama"

var modelfileContext = pattern.Lazy(`(?m)^num_ctx\s+(\d{4,8})$`)

// askOllama finds out whether the server has Ollama's own API, and if so what the model can do. It
// reports false if the server gave no answer, so that the next call asks again.
func (m *Model) askOllama(ctx context.Context) (answered bool) {
	body := run.JSON(struct {
		Model string `json:"model"`
	}{m.Ref().Name})
	doc, answered := m.ask(ctx, http.MethodPost, "/api/show", body)
	info := doc.Get("model_info")
	if !info.Exists() && !doc.Get("capabilities").Exists() {
		// A model that has not been pulled yet may be there next time.
		return answered && !strings.Contains(doc.Get("error").Str, "not found")
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.api = Ollama
	m.facts = known.Model{ContextTokens: ollamaContext, Price: m.ollamaPrice()}
	if chosen := modelfileContext().FindStringSubmatch(doc.Get("parameters").Str); chosen != nil {
		m.facts.ContextTokens, _ = strconv.Atoi(chosen[1])
	}
	m.applyFacts()
	if most := info.Get(gjson.Escape(info.Get(`general\.architecture`).Str + ".context_length")).Int(); most >= minWindow {
		m.window = min(m.window, int(min(most, 1e9)))
	}
	// Ollama refuses tools and thinking that a model lacks, but ignores images.
	abilities := doc.Get("capabilities").Array()
	if m.settings.Images == nil && len(abilities) > 0 && !slices.ContainsFunc(abilities, func(a gjson.Result) bool { return a.Str == "vision" }) {
		m.quirks |= noImages
	}
	return true
}

// ollamaPrice is zero, unless Ollama runs the model in its cloud.
func (m *Model) ollamaPrice() *Price {
	if strings.HasSuffix(m.name, "cloud") || strings.Contains(m.provider.BaseURL, "//ollama.com") {
		return nil
	}
	return &Price{}
}
