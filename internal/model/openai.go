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
	Content    any               `json:"content"`
	Reasoning  *string           `json:"reasoning_content,omitempty"`
	Details    []reasoningDetail `json:"reasoning_details,omitempty"`
	ToolCalls  []openAICall      `json:"tool_calls,omitempty"`
	ToolCallID string            `json:"tool_call_id,omitempty"`
}

type openAIPart struct {
	Type  string          `json:"type"`
	Text  string          `json:"text,omitempty"`
	Image *openAIImage    `json:"image_url,omitempty"`
	Cache json.RawMessage `json:"cache_control,omitempty"`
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

func (openAICodec) encode(req Request, t target) (body []byte, warnings []string) {
	out := openAIRequest{
		Model: t.ref.Name, Stream: true, ReasoningEffort: openAIEffort(req.Thinking), Tools: openAITools(req.Tools),
		Temperature: req.Temperature, TopP: req.TopP, Stop: req.Stop,
	}
	if t.has(completionTokens) {
		out.MaxCompletionTokens = t.maxOutput
	} else {
		out.MaxTokens = t.maxOutput
	}
	if !t.has(noStreamOptions) {
		out.StreamOptions = json.RawMessage(`{"include_usage":true}`)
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
	if t.has(cacheMarks) && !t.has(noCacheMarks) {
		out.markForCaching()
	}
	if req.Format != nil {
		out.Format = fmt.Appendf(nil, `{"type":"json_schema","json_schema":{"name":"answer","schema":%s}}`, req.Format)
	}
	out.Choice, out.Parallel = openAIChoice(req, `{"type":"function","function":{"name":%s}}`)
	return run.JSON(out), nil
}

func openAIEffort(level run.Thinking) string { return strings.Replace(string(level), "off", "none", 1) }

func openAITools(tools []Tool) (out []openAITool) {
	for _, tool := range tools {
		out = append(out, openAITool{"function", openAIFunction(tool)})
	}
	return out
}

// openAIChoice returns tool_choice and parallel_tool_calls. byName is the API's format for the choice
// of one tool.
func openAIChoice(req Request, byName string) (choice json.RawMessage, parallel *bool) {
	switch c := req.Choice; {
	case len(req.Tools) == 0:
		return nil, nil
	case c.None:
		choice = run.JSON("none")
	case c.Name != "":
		choice = fmt.Appendf(nil, byName, run.JSON(c.Name))
	case c.Required:
		choice = run.JSON("required")
	}
	if req.Choice.Single {
		parallel = new(false)
	}
	return choice, parallel
}

// markForCaching marks the places that Anthropic's codec does: the system prompt, the last message,
// and the message on which the previous request ended.
func (out *openAIRequest) markForCaching() {
	marks := 0
	for i, m := range slices.Backward(out.Messages) {
		endsTurn := m.Role != "assistant" && (i+1 == len(out.Messages) || out.Messages[i+1].Role == "assistant")
		if m.Role != "system" && (!endsTurn || marks == 2) {
			continue
		}
		marks++
		parts, _ := m.Content.([]openAIPart)
		if text, _ := m.Content.(string); text != "" {
			parts = []openAIPart{{Type: "text", Text: text}}
		}
		if len(parts) > 0 {
			parts[len(parts)-1].Cache = json.RawMessage(cacheControl)
			out.Messages[i].Content = parts
		}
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
			parts = append(parts, openAIPart{Type: "image_url", Image: &openAIImage{dataURL(b)}})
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

func dataURL(image run.Block) string {
	return "data:" + image.File.MIME + ";base64," + base64.StdEncoding.EncodeToString(image.Data)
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
	if t.has(needsReasoning) {
		out.Reasoning = new("")
	}
	for _, b := range m.Blocks {
		switch {
		case b.Type != run.BlockThinking || !own:
		case string(b.Opaque) != echoReasoning:
			_ = json.Unmarshal(b.Opaque, &out.Details) // they stay empty if another API wrote the block
		case out.ToolCalls != nil || t.has(needsReasoning):
			out.Reasoning = &b.Text
		}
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
	r.usage.readOpenAI(data, "prompt", "completion")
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
	for _, detail := range delta.Get("reasoning_details").ForEach {
		r.addDetail(detail)
	}
	for _, content := range delta.Get("content").Array() { // a string, or a list of parts
		for _, thought := range content.Get("thinking").Array() { // Mistral
			r.extend(run.BlockThinking, thought.Get("text").Str)
		}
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
	case "abort", "error", "insufficient_system_resource":
		return fmt.Errorf("its reply was cut off (finish_reason %q)", reason)
	case "length", "model_length":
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
