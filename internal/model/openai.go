package model

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"reins/internal/core/run"
)

type openAICodec struct{}

type openAIRequest struct {
	Model               string          `json:"model"`
	Stream              bool            `json:"stream"`
	StreamOptions       json.RawMessage `json:"stream_options,omitempty"`
	MaxTokens           int             `json:"max_tokens,omitempty"`
	MaxCompletionTokens int             `json:"max_completion_tokens,omitempty"`
	ReasoningEffort     string          `json:"reasoning_effort,omitempty"`
	Temperature         *float64        `json:"temperature,omitempty"`
	TopP                *float64        `json:"top_p,omitempty"`
	Stop                []string        `json:"stop,omitempty"`
	Format              json.RawMessage `json:"response_format,omitempty"`
	Choice              json.RawMessage `json:"tool_choice,omitempty"`
	Parallel            *bool           `json:"parallel_tool_calls,omitempty"`
	Tools               []openAITool    `json:"tools,omitempty"`
	Messages            []openAIMessage `json:"messages"`
}

type openAITool struct {
	Type     string         `json:"type"`
	Function openAIFunction `json:"function"`
}

type openAIFunction struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Schema      json.RawMessage `json:"parameters"`
}

type openAIMessage struct {
	Role string `json:"role"`
	// Content is a []openAIPart if there are images, and otherwise a string, because many servers
	// accept only strings.
	Content    any          `json:"content"`
	Reasoning  string       `json:"reasoning_content,omitempty"`
	ToolCalls  []openAICall `json:"tool_calls,omitempty"`
	ToolCallID string       `json:"tool_call_id,omitempty"`
}

type openAIPart struct {
	Type  string       `json:"type"`
	Text  string       `json:"text,omitempty"`
	Image *openAIImage `json:"image_url,omitempty"`
}

type openAIImage struct {
	URL string `json:"url"`
}

type openAICall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
	Extra json.RawMessage `json:"extra_content,omitempty"` // Gemini's thought signature
}

const (
	// echoReasoning is the Opaque of reasoning that arrived as reasoning_content. Servers that use
	// that field expect the reasoning back with the tool calls.
	echoReasoning = `"reasoning_content"`
	// skipSignature is what Gemini accepts in place of a thought signature, on a tool call that
	// another model made.
	skipSignature = `{"google":{"thought_signature":"skip_thought_signature_validator"}}`
)

func (openAICodec) path() string { return "/chat/completions" }

func (openAICodec) encode(req Request, t target) ([]byte, []quirkHint) {
	out := openAIRequest{Model: t.ref.Name, Stream: true}
	hints := []quirkHint{{needsSignatures, []string{"thought_signature"}}}
	if t.has(completionTokens) {
		out.MaxCompletionTokens = t.maxOutput
	} else {
		out.MaxTokens = t.maxOutput
		hints = append(hints, quirkHint{completionTokens, []string{"max_completion_tokens"}})
	}
	if !t.has(noStreamOptions) {
		out.StreamOptions = json.RawMessage(`{"include_usage":true}`)
		hints = append(hints, quirkHint{noStreamOptions, []string{"stream_options"}})
	}
	if req.Thinking != "" && !t.has(noThinking) {
		out.ReasoningEffort = strings.Replace(string(req.Thinking), "off", "none", 1)
		hints = append(hints, quirkHint{noThinking, []string{"reasoning_effort", "reasoning effort", "support thinking", "think value"}})
	}
	if len(req.Tools) > 0 && !t.has(noTools) {
		for _, tool := range req.Tools {
			out.Tools = append(out.Tools, openAITool{"function", openAIFunction(tool)})
		}
		hints = append(hints, quirkHint{noTools, []string{"does not support tools", "--enable-auto-tool-choice", "--jinja"}})
	}
	if req.System != "" {
		out.Messages = append(out.Messages, openAIMessage{Role: "system", Content: req.System})
	}
	for _, m := range normalizeMessages(req.Messages) {
		switch m.Role {
		case run.RoleAssistant:
			out.Messages = append(out.Messages, openAIAssistant(m, t))
		case run.RoleTool:
			out.Messages = append(out.Messages, openAIMessage{Role: "tool", ToolCallID: openAIID(m.Blocks[0].ID), Content: m.Blocks[0].Text})
		default:
			out.Messages = append(out.Messages, openAIUser(m))
		}
	}
	out.setOptions(req)
	return run.JSON(out), hints
}

func (out *openAIRequest) setOptions(req Request) {
	out.Temperature = req.Temperature
	out.TopP = req.TopP
	out.Stop = req.Stop
	if req.Format != nil {
		out.Format = fmt.Appendf(nil, `{"type":"json_schema","json_schema":{"name":"answer","schema":%s}}`, req.Format)
	}
	switch c := req.Choice; {
	case len(out.Tools) == 0:
		return
	case c.None:
		out.Choice = run.JSON("none")
	case c.Name != "":
		out.Choice = fmt.Appendf(nil, `{"type":"function","function":{"name":%s}}`, run.JSON(c.Name))
	case c.Required:
		out.Choice = run.JSON("required")
	}
	if req.Choice.Single {
		out.Parallel = new(false)
	}
}

// normalizeMessages drops empty assistant messages and merges consecutive user messages, because
// many servers reject either.
func normalizeMessages(messages []run.Message) []run.Message {
	var out []run.Message
	fromUser := func(m run.Message) bool { return m.Role != run.RoleAssistant && m.Role != run.RoleTool }
	for _, m := range messages {
		switch last := len(out) - 1; {
		case m.Role == run.RoleAssistant && strings.TrimSpace(m.Text()) == "" && len(m.Calls()) == 0:
		case last >= 0 && fromUser(out[last]) && fromUser(m):
			out[last].Blocks = slices.Concat(out[last].Blocks, m.Blocks)
		default:
			out = append(out, m)
		}
	}
	return out
}

func openAIUser(m run.Message) openAIMessage {
	var texts []string
	var parts []openAIPart
	for _, b := range m.Blocks {
		if b.Type == run.BlockFile {
			url := "data:" + b.File.MIME + ";base64," + base64.StdEncoding.EncodeToString(b.Data)
			parts = append(parts, openAIPart{Type: "image_url", Image: &openAIImage{url}})
		} else if b.Text != "" {
			texts = append(texts, b.Text)
			parts = append(parts, openAIPart{Type: "text", Text: b.Text})
		}
	}
	if len(texts) == len(parts) {
		return openAIMessage{Role: "user", Content: strings.Join(texts, "\n\n")}
	}
	return openAIMessage{Role: "user", Content: parts}
}

func openAIAssistant(m run.Message, t target) openAIMessage {
	out := openAIMessage{Role: "assistant", Content: m.Text()}
	own := m.Model == t.ref
	for i, b := range m.Calls() {
		call := openAICall{ID: openAIID(b.ID), Type: "function"}
		call.Function.Name = toolName(b.Name)
		call.Function.Arguments = string(b.Input)
		if own {
			call.Extra = b.Opaque
		}
		if call.Extra == nil && i == 0 && t.has(needsSignatures) {
			call.Extra = json.RawMessage(skipSignature)
		}
		out.ToolCalls = append(out.ToolCalls, call)
	}
	if i := slices.IndexFunc(m.Blocks, func(b run.Block) bool { return string(b.Opaque) == echoReasoning }); i >= 0 && own && out.ToolCalls != nil {
		out.Reasoning = m.Blocks[i].Text
	}
	return out
}

// openAIID replaces an id from another server that is longer than OpenAI allows.
func openAIID(id string) string {
	if len(id) <= 40 {
		return id
	}
	return hashedID(id)
}

func (c openAICodec) decode(r *reply, data gjson.Result) error {
	if usage := data.Get("usage"); usage.IsObject() {
		prompt := tokenCount(usage, "prompt_tokens")
		cached := min(prompt, max(tokenCount(usage, "prompt_tokens_details.cached_tokens"), tokenCount(usage, "prompt_cache_hit_tokens")))
		// Gemini counts its thinking in the total alone.
		output := max(tokenCount(usage, "completion_tokens"), tokenCount(usage, "total_tokens")-prompt)
		r.usage = run.Usage{InputTokens: prompt - cached, CacheReadTokens: cached, OutputTokens: output}
	}
	choice := data.Get("choices.0")
	delta := choice.Get("delta")
	if !delta.Exists() {
		delta = choice.Get("message") // not streamed
		r.done = delta.Exists()
	}
	if text := delta.Get("reasoning_content").Str; text != "" {
		r.extend(run.BlockThinking, text).opaque = json.RawMessage(echoReasoning)
	} else if text := delta.Get("reasoning").Str; text != "" {
		r.extend(run.BlockThinking, text)
	}
	for _, content := range delta.Get("content").Array() { // a string, or a list of parts
		r.thinkTags.write(r, content.Str+content.Get("text").Str)
	}
	if refusal := delta.Get("refusal").Str; refusal != "" {
		r.extend(run.BlockText, refusal)
	}
	for _, call := range delta.Get("tool_calls").Array() {
		if len(r.parts) > maxReplyBlocks {
			break // the caller rejects the reply, and each further call would search all the earlier ones
		}
		c.addCall(r, call)
	}
	switch reason := choice.Get("finish_reason").Str; reason {
	case "":
	case "abort", "error":
		return fmt.Errorf("its reply was cut off (finish_reason %q)", reason)
	case "length":
		r.stop = run.StopLength
	case "content_filter":
		r.stop = run.StopRefusal
	default:
		r.stop = run.StopEnd
	}
	return nil
}

// addCall adds a fragment of a tool call. Servers differ: they number calls correctly, give them
// all index 0 (Ollama), or give no index (Gemini). Some send no id, and some repeat the id and name
// in every fragment.
func (openAICodec) addCall(r *reply, piece gjson.Result) {
	index := int64(-1)
	id := piece.Get("id").Str
	if i := piece.Get("index"); i.Type == gjson.Number {
		index = i.Int()
	}
	name := piece.Get("function.name").Str
	args := piece.Get("function.arguments")
	text := args.Str
	if args.IsObject() {
		text = args.Raw
	}

	p := r.latest(func(p *part) bool {
		return p.kind == run.BlockToolCall && (index < 0 || p.index == index) && (id == "" || p.id == "" || p.id == id || name == "")
	})
	// A piece begins a new call if it names another tool, or restarts arguments that are already complete.
	bothNamed := p != nil && name != "" && p.name != ""
	if p == nil || bothNamed && (name != p.name || strings.HasPrefix(text, "{") && p.arguments.isComplete(p.text.String())) {
		p = r.open(run.BlockToolCall, index)
	}
	if p.id == "" {
		p.id = id
		r.size += len(id)
	}
	if p.name == "" {
		p.name = name
		r.size += len(name)
	}
	if extra := piece.Get("extra_content"); extra.IsObject() && !run.TooDeep([]byte(extra.Raw)) {
		p.opaque = json.RawMessage(extra.Raw)
		r.size += len(extra.Raw)
	}
	r.write(p, text)
}

// extend appends text to the reply's latest part of the given kind, and starts such a part if there
// is none.
func (r *reply) extend(kind run.BlockType, text string) *part {
	p := r.latest(func(p *part) bool { return p.kind == kind })
	if p == nil {
		p = r.open(kind, -1)
	}
	r.write(p, text)
	return p
}
