package inbound

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"reins/internal/base/sse"
	"reins/internal/core/run"
	"reins/internal/model"
)

type anthropic struct{}

func (a anthropic) Parse(raw *model.Raw) (model.Request, error) {
	doc := raw.Doc
	req := parseCommon(raw, "stop_sequences")
	req.System, _ = a.splitContent(doc.Get("system"))
	for _, tool := range doc.Get("tools").Array() {
		if kind := cmp.Or(tool.Get("type").Str, "custom"); kind != "custom" {
			return req, untranslatable("a tool of type %.40q", kind)
		}
		req.Tools = append(req.Tools, parseTool(tool, "input_schema"))
	}
	choice := doc.Get("tool_choice")
	req.Choice = model.Choice{
		None: choice.Get("type").Str == "none", Required: choice.Get("type").Str == "any",
		Name: choice.Get("name").Str, Single: choice.Get("disable_parallel_tool_use").Bool(),
	}
	if schema := doc.Get("output_config.format.schema"); schema.IsObject() {
		req.Format = json.RawMessage(schema.Raw)
	}
	if kind := doc.Get("thinking.type").Str; kind == "enabled" || kind == "adaptive" {
		_ = req.Thinking.UnmarshalText([]byte(cmp.Or(doc.Get("output_config.effort").Str, "medium"))) // an unknown level is left to the model
	}
	for _, m := range doc.Get("messages").Array() {
		messages, err := a.parseMessage(m)
		if err != nil {
			return req, err
		}
		req.Messages = append(req.Messages, messages...)
	}
	return requireMessages(req, "messages")
}

// splitContent separates content into its joined text and its other blocks.
func (anthropic) splitContent(content gjson.Result) (string, []gjson.Result) {
	var texts []string
	var others []gjson.Result
	for _, b := range content.Array() {
		if b.Type == gjson.String || b.Get("type").Str == "text" {
			texts = append(texts, b.Str+b.Get("text").Str)
		} else {
			others = append(others, b)
		}
	}
	return strings.Join(texts, "\n\n"), others
}

// parseMessage returns one message for each tool result in m, followed by one with m's other
// content. Images in tool results move to that last message.
func (a anthropic) parseMessage(m gjson.Result) (messages []run.Message, err error) {
	rest := run.Message{Role: run.RoleUser}
	if m.Get("role").Str == "assistant" {
		rest.Role = run.RoleAssistant
	}
	for blocks := m.Get("content").Array(); len(blocks) > 0; blocks = blocks[1:] {
		b := blocks[0]
		switch kind := b.Get("type").Str; {
		case b.Type == gjson.String || kind == "text":
			rest.Blocks = append(rest.Blocks, textBlock(b.Str+b.Get("text").Str))
		case kind == "image" && b.Get("source.type").Str == "base64":
			block, err := imageBlock(b.Get("source.data").Str)
			if err != nil {
				return nil, err
			}
			rest.Blocks = append(rest.Blocks, block)
		case kind == "tool_use":
			call := run.Block{Type: run.BlockToolCall, ID: b.Get("id").Str, Name: b.Get("name").Str, Input: objectOr(b.Get("input"), "{}")}
			rest.Blocks = append(rest.Blocks, call)
		case kind == "tool_result":
			content, others := a.splitContent(b.Get("content"))
			messages = append(messages, toolResult(b.Get("tool_use_id").Str, content, b.Get("is_error").Bool()))
			blocks = append(blocks, others...)
		case !strings.HasSuffix(kind, "thinking"):
			return nil, untranslatable("a block of type %.40q %.20s", kind, b.Get("source.type").Str)
		}
	}
	if len(rest.Blocks) > 0 {
		messages = append(messages, rest)
	}
	return messages, nil
}

type (
	anthropicMessage struct {
		ID      string           `json:"id"`
		Type    string           `json:"type"`
		Role    string           `json:"role"`
		Model   string           `json:"model"`
		Content []anthropicBlock `json:"content"`
		anthropicStop
		Usage anthropicUsage `json:"usage"`
	}
	anthropicStop struct {
		Reason   *string `json:"stop_reason"`
		Sequence *string `json:"stop_sequence"`
	}
	anthropicBlock struct {
		Type    string          `json:"type"`
		Text    *string         `json:"text,omitempty"`
		ID      string          `json:"id,omitempty"`
		Name    string          `json:"name,omitempty"`
		Input   json.RawMessage `json:"input,omitempty"`
		Partial string          `json:"partial_json,omitempty"`
	}
	anthropicUsage struct {
		Input      int64 `json:"input_tokens"`
		Output     int64 `json:"output_tokens"`
		CacheRead  int64 `json:"cache_read_input_tokens"`
		CacheWrite int64 `json:"cache_creation_input_tokens"`
	}
	anthropicEvent struct {
		Type    string            `json:"type"`
		Message *anthropicMessage `json:"message,omitempty"`
		Index   *int              `json:"index,omitempty"`
		Block   *anthropicBlock   `json:"content_block,omitempty"`
		Delta   any               `json:"delta,omitempty"`
		Usage   *anthropicUsage   `json:"usage,omitempty"`
		Error   *anthropicError   `json:"error,omitempty"`
	}
	anthropicError struct {
		Type    string `json:"type"`
		Message string `json:"message"`
	}
)

func (e anthropicEvent) encode() sse.Event { return sse.Event{Name: e.Type, Data: run.JSON(e)} }

func (anthropic) Error(status int, _ run.Code, message string) sse.Event {
	kind := map[int]string{
		http.StatusBadRequest: "invalid_request_error", http.StatusUnauthorized: "authentication_error", http.StatusPaymentRequired: "billing_error",
		http.StatusForbidden: "permission_error", http.StatusNotFound: "not_found_error", http.StatusRequestEntityTooLarge: "request_too_large",
		http.StatusTooManyRequests: "rate_limit_error",
	}[status]
	return anthropicEvent{Type: "error", Error: &anthropicError{cmp.Or(kind, "api_error"), message}}.encode()
}

type anthropicReply struct {
	message       anthropicMessage
	begun, inText bool
}

func (anthropic) Reply(raw *model.Raw) Reply {
	message := anthropicMessage{ID: "msg_" + rand.Text(), Type: "message", Role: "assistant", Model: raw.Model, Content: []anthropicBlock{}}
	return &anthropicReply{message: message}
}

func (r *anthropicReply) complete(m run.Message) anthropicMessage {
	out := r.message
	if text := m.Text(); text != "" {
		out.Content = append(out.Content, anthropicBlock{Type: "text", Text: &text})
	}
	for _, call := range m.Calls() {
		out.Content = append(out.Content, anthropicBlock{Type: "tool_use", ID: call.ID, Name: call.Name, Input: call.Input})
	}
	reasons := map[run.Stop]string{run.StopTools: "tool_use", run.StopLength: "max_tokens", run.StopRefusal: "refusal"}
	out.Reason = new(cmp.Or(reasons[stopReason(m)], "end_turn"))
	out.Usage = anthropicUsage{m.Usage.InputTokens, m.Usage.OutputTokens, m.Usage.CacheReadTokens, m.Usage.CacheWriteTokens}
	return out
}

func (r *anthropicReply) Whole(m run.Message) json.RawMessage { return run.JSON(r.complete(m)) }

func (r *anthropicReply) begin() []sse.Event {
	if r.begun {
		return nil
	}
	r.begun = true
	return []sse.Event{anthropicEvent{Type: "message_start", Message: &r.message}.encode()}
}

func (r *anthropicReply) Text(delta string) []sse.Event {
	events := r.begin()
	if !r.inText {
		r.inText = true
		block := &anthropicBlock{Type: "text", Text: new("")}
		events = append(events, anthropicEvent{Type: "content_block_start", Index: new(0), Block: block}.encode())
	}
	return append(events, anthropicEvent{Type: "content_block_delta", Index: new(0), Delta: anthropicBlock{Type: "text_delta", Text: &delta}}.encode())
}

func (r *anthropicReply) End(m run.Message) []sse.Event {
	events := r.begin()
	whole := r.complete(m)
	if r.inText && m.Text() == "" { // the streamed text turned out to be a tool call, but its block must still be closed
		whole.Content = append([]anthropicBlock{{Type: "text"}}, whole.Content...)
	}
	for i, b := range whole.Content {
		if b.Type == "tool_use" {
			delta := anthropicBlock{Type: "input_json_delta", Partial: string(b.Input)}
			b.Input = json.RawMessage("{}")
			events = append(events,
				anthropicEvent{Type: "content_block_start", Index: &i, Block: &b}.encode(),
				anthropicEvent{Type: "content_block_delta", Index: &i, Delta: delta}.encode())
		}
		events = append(events, anthropicEvent{Type: "content_block_stop", Index: &i}.encode())
	}
	return append(events,
		anthropicEvent{Type: "message_delta", Delta: whole.anthropicStop, Usage: &whole.Usage}.encode(),
		anthropicEvent{Type: "message_stop"}.encode())
}

func (*anthropicReply) Fail(e sse.Event) []sse.Event { return []sse.Event{e} }
