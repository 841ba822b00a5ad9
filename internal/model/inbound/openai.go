package inbound

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"reins/internal/base/sse"
	"reins/internal/core/run"
	"reins/internal/model"
)

type openAI struct{}

func (o openAI) Parse(raw *model.Raw) (model.Request, error) {
	doc := raw.Doc
	req := parseCommon(raw, "stop")
	if doc.Get("n").Int() > 1 {
		return req, untranslatable("n over 1")
	}
	for _, tool := range doc.Get("tools").Array() {
		f := tool.Get("function")
		if !f.IsObject() {
			return req, untranslatable("a tool of type %.40q", tool.Get("type").Str)
		}
		req.Tools = append(req.Tools, parseTool(f, "parameters"))
	}
	choice := doc.Get("tool_choice")
	req.Choice = model.Choice{
		None: choice.Str == "none", Required: choice.Str == "required",
		Name: choice.Get("function.name").Str, Single: doc.Get("parallel_tool_calls").Type == gjson.False,
	}
	req.Thinking = parseEffort(doc.Get("reasoning_effort").Str)

	var system []string
	for _, m := range doc.Get("messages").Array() {
		message, err := o.parseMessage(m)
		if err != nil {
			return req, err
		}
		switch m.Get("role").Str {
		case "system", "developer":
			system = append(system, message.Text())
			continue
		case "tool":
			message = toolResult(m.Get("tool_call_id").Str, message.Text(), false)
		case "assistant":
			message.Role = run.RoleAssistant
		}
		req.Messages = append(req.Messages, message)
	}
	switch format := doc.Get("response_format"); format.Get("type").Str {
	case "json_schema":
		req.Format = objectOr(format.Get("json_schema.schema"), anyInput)
	case "json_object":
		system = append(system, onlyJSON)
	}
	req.System = strings.Join(system, "\n\n")
	return requireMessages(req, "messages")
}

const onlyJSON = "Answer with one JSON object and nothing else."

// parseEffort converts a reasoning effort. An unknown level gives the zero value, which leaves the
// choice to the model.
func parseEffort(level string) (t run.Thinking) {
	_ = t.UnmarshalText([]byte(strings.Replace(level, "none", "off", 1)))
	return t
}

func (openAI) parseMessage(m gjson.Result) (run.Message, error) {
	message := run.Message{Role: run.RoleUser}
	for _, part := range m.Get("content").Array() {
		url := part.Get("image_url.url").Str
		switch kind := part.Get("type").Str; {
		case part.Type == gjson.String || kind == "text" || kind == "refusal":
			message.Blocks = append(message.Blocks, textBlock(part.Str+part.Get("text").Str+part.Get("refusal").Str))
		case strings.HasPrefix(url, "data:"):
			block, err := imageBlock(url)
			if err != nil {
				return message, err
			}
			message.Blocks = append(message.Blocks, block)
		case url != "":
			return message, untranslatable("an image that is not a data: URL")
		default:
			return message, untranslatable("a part of type %.40q", kind)
		}
	}
	for _, call := range m.Get("tool_calls").Array() {
		message.Blocks = append(message.Blocks, run.Block{
			Type: run.BlockToolCall, ID: call.Get("id").Str, Name: call.Get("function.name").Str,
			Input: objectOr(gjson.Parse(call.Get("function.arguments").Str), "{}"),
		})
	}
	return message, nil
}

type (
	completion struct {
		ID      string       `json:"id"`
		Object  string       `json:"object"`
		Created int64        `json:"created"`
		Model   string       `json:"model"`
		Choices []choice     `json:"choices"`
		Usage   *openAIUsage `json:"usage,omitempty"`
	}
	choice struct {
		Index   int            `json:"index"`
		Message *openAIMessage `json:"message,omitempty"`
		Delta   *openAIMessage `json:"delta,omitempty"`
		Finish  *string        `json:"finish_reason"`
	}
	openAIMessage struct {
		Role      string       `json:"role,omitempty"`
		Content   *string      `json:"content"`
		Calls     []openAICall `json:"tool_calls,omitempty"`
		Reasoning string       `json:"reasoning_content,omitempty"`
	}
	openAICall struct {
		Index    int    `json:"index"`
		ID       string `json:"id"`
		Type     string `json:"type"`
		Function struct {
			Name      string `json:"name"`
			Arguments string `json:"arguments"`
		} `json:"function"`
	}
	openAIUsage struct {
		Prompt     int64 `json:"prompt_tokens"`
		Completion int64 `json:"completion_tokens"`
		Total      int64 `json:"total_tokens"`
		Details    struct {
			Cached int64 `json:"cached_tokens"`
		} `json:"prompt_tokens_details"`
	}
	openAIError struct {
		Error struct {
			Message string   `json:"message"`
			Type    string   `json:"type"`
			Code    run.Code `json:"code"`
		} `json:"error"`
	}
)

func (openAI) Error(status int, code run.Code, message string) sse.Event {
	var e openAIError
	e.Error.Message = message
	e.Error.Code = code
	e.Error.Type = "invalid_request_error"
	switch {
	case status == http.StatusPaymentRequired:
		e.Error.Type = "insufficient_quota"
	case status == http.StatusTooManyRequests:
		e.Error.Type = "rate_limit_error"
	case status >= http.StatusInternalServerError:
		e.Error.Type = "server_error"
	}
	return sse.Event{Data: run.JSON(e)}
}

// ChatReply is a Reply in OpenAI's chat API.
type ChatReply struct {
	completion
	wantsUsage, begun bool
}

// NewChatReply starts an answer with the given id and creation time.
func NewChatReply(raw *model.Raw, id string, created time.Time) *ChatReply {
	return &ChatReply{completion: completion{ID: "chatcmpl-" + id, Created: created.Unix(), Model: raw.Model}, wantsUsage: raw.WantsUsage}
}

func (openAI) Reply(raw *model.Raw) Reply { return NewChatReply(raw, rand.Text(), time.Now()) }

// finalFields returns a message's tool calls, finish reason and usage.
func finalFields(m run.Message) (calls []openAICall, finish *string, usage *openAIUsage) {
	for i, b := range m.Calls() {
		call := openAICall{Index: i, ID: b.ID, Type: "function"}
		call.Function.Name = b.Name
		call.Function.Arguments = cmp.Or(b.Text, string(b.Input))
		calls = append(calls, call)
	}
	usage = &openAIUsage{Prompt: m.Usage.Tokens() - m.Usage.OutputTokens, Completion: m.Usage.OutputTokens, Total: m.Usage.Tokens()}
	usage.Details.Cached = m.Usage.CacheReadTokens
	reasons := map[run.Stop]string{run.StopTools: "tool_calls", run.StopLength: "length", run.StopRefusal: "content_filter"}
	return calls, new(cmp.Or(reasons[stopReason(m)], "stop")), usage
}

// Whole implements Reply.
func (r *ChatReply) Whole(m run.Message) json.RawMessage {
	calls, finish, usage := finalFields(m)
	message := &openAIMessage{Role: "assistant", Calls: calls}
	if text := m.Text(); text != "" || calls == nil {
		message.Content = &text
	}
	out := r.completion
	out.Object = "chat.completion"
	out.Choices = []choice{{Message: message, Finish: finish}}
	out.Usage = usage
	return run.JSON(out)
}

func (r *ChatReply) chunk(usage *openAIUsage, choices ...choice) sse.Event {
	if !r.begun {
		r.begun = true
		choices[0].Delta.Role = "assistant"
	}
	out := r.completion
	out.Object = "chat.completion.chunk"
	out.Choices = append([]choice{}, choices...)
	out.Usage = usage
	return sse.Event{Data: run.JSON(out)}
}

// Text implements Reply.
func (r *ChatReply) Text(delta string) []sse.Event {
	return []sse.Event{r.chunk(nil, choice{Delta: &openAIMessage{Content: &delta}})}
}

// Reasoning streams text that is not part of the answer. Front ends show it as the model's thinking.
func (r *ChatReply) Reasoning(text string) []sse.Event {
	return []sse.Event{r.chunk(nil, choice{Delta: &openAIMessage{Reasoning: text}})}
}

// End implements Reply.
func (r *ChatReply) End(m run.Message) (events []sse.Event) {
	calls, finish, usage := finalFields(m)
	if calls != nil {
		events = append(events, r.chunk(nil, choice{Delta: &openAIMessage{Calls: calls}}))
	}
	events = append(events, r.chunk(nil, choice{Delta: &openAIMessage{}, Finish: finish}))
	if r.wantsUsage {
		events = append(events, r.chunk(usage))
	}
	return append(events, sse.Event{Data: []byte("[DONE]")})
}

// Fail implements Reply.
func (*ChatReply) Fail(e sse.Event) []sse.Event { return []sse.Event{e} }
