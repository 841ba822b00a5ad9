package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"reins/internal/core/run"
)

// responsesCodec speaks OpenAI's Responses API. It has the provider store nothing: each request
// carries the whole conversation, with the model's earlier reasoning in its encrypted form.
type responsesCodec struct{}

// minResponsesOutput is the lowest limit on output that the API accepts.
const minResponsesOutput = 16

type responsesRequest struct {
	Model        string             `json:"model"`
	Stream       bool               `json:"stream"`
	Store        bool               `json:"store"`
	Include      []string           `json:"include,omitempty"`
	MaxOutput    int                `json:"max_output_tokens"`
	Reasoning    responsesReasoning `json:"reasoning,omitzero"`
	Temperature  *float64           `json:"temperature,omitempty"`
	TopP         *float64           `json:"top_p,omitempty"`
	Text         json.RawMessage    `json:"text,omitempty"`
	Choice       json.RawMessage    `json:"tool_choice,omitempty"`
	Parallel     *bool              `json:"parallel_tool_calls,omitempty"`
	Tools        []responsesTool    `json:"tools,omitempty"`
	Instructions string             `json:"instructions,omitempty"`
	Input        []responsesItem    `json:"input"`
}

type responsesReasoning struct {
	Effort string `json:"effort"`
}

type responsesTool struct {
	Type string `json:"type"`
	openAIFunction
	// Strict is sent as false, because by default the API makes every parameter required.
	Strict bool `json:"strict"`
}

// responsesItem never has an id, which the provider would look for among stored items.
type responsesItem struct {
	Type      string          `json:"type"`
	Role      run.Role        `json:"role,omitempty"`
	Content   []responsesPart `json:"content,omitempty"`
	CallID    string          `json:"call_id,omitempty"`
	Name      string          `json:"name,omitempty"`
	Arguments string          `json:"arguments,omitempty"`
	Output    *string         `json:"output,omitempty"` // sent even if empty
	Summary   []responsesPart `json:"summary,omitzero"` // likewise
	responsesOpaque
}

// responsesOpaque is the content of a block's Opaque: a thinking block's encrypted form, or whether
// some text was commentary or the final answer.
type responsesOpaque struct {
	Encrypted string `json:"encrypted_content,omitempty"`
	Phase     string `json:"phase,omitempty"`
}

type responsesPart struct {
	Type  string `json:"type"`
	Text  string `json:"text,omitempty"`
	Image string `json:"image_url,omitempty"`
}

func (responsesCodec) path() string { return "/responses" }

func (responsesCodec) encode(req Request, t target) (body []byte, warnings []string) {
	out := responsesRequest{
		Model: t.ref.Name, Stream: true, MaxOutput: max(t.maxOutput, minResponsesOutput), Instructions: req.System,
		Reasoning: responsesReasoning{openAIEffort(req.Thinking)}, Temperature: req.Temperature, TopP: req.TopP,
	}
	if !t.has(noEncryptedReasoning) {
		out.Include = []string{"reasoning.encrypted_content"}
	}
	for _, tool := range req.Tools {
		out.Tools = append(out.Tools, responsesTool{Type: "function", openAIFunction: openAIFunction(tool)})
	}
	for _, m := range normalizeMessages(req.Messages) {
		out.Input = append(out.Input, responsesItems(m, t)...)
	}
	if req.Format != nil {
		out.Text = fmt.Appendf(nil, `{"format":{"type":"json_schema","name":"answer","strict":false,"schema":%s}}`, req.Format)
	}
	out.Choice, out.Parallel = openAIChoice(req, `{"type":"function","name":%s}`)
	if len(req.Stop) > 0 {
		warnings = append(warnings, "takes no stop sequences, so it runs without them")
	}
	return run.JSON(out), warnings
}

func responsesItems(m run.Message, t target) (items []responsesItem) {
	if m.Role == run.RoleTool {
		return []responsesItem{{Type: "function_call_output", CallID: openAIID(m.Blocks[0].ID), Output: &m.Blocks[0].Text}}
	}
	if m.Role != run.RoleAssistant {
		return []responsesItem{responsesUser(m)}
	}
	for _, b := range m.Blocks {
		var opaque responsesOpaque
		if m.Model == t.ref {
			_ = json.Unmarshal(b.Opaque, &opaque) // it stays empty if another API wrote the block
		}
		switch {
		case b.Type == run.BlockThinking && opaque.Encrypted != "":
			items = append(items, responsesItem{Type: "reasoning", Summary: []responsesPart{}, responsesOpaque: opaque})
		case b.Type == run.BlockText && strings.TrimSpace(b.Text) != "":
			content := []responsesPart{{Type: "output_text", Text: b.Text}}
			items = append(items, responsesItem{Type: "message", Role: m.Role, Content: content, responsesOpaque: opaque})
		case b.Type == run.BlockToolCall:
			items = append(items, responsesItem{Type: "function_call", CallID: openAIID(b.ID), Name: toolName(b.Name), Arguments: string(b.Input)})
		}
	}
	// The API refuses reasoning that led to nothing, as when the output ran out.
	for len(items) > 0 && items[len(items)-1].Type == "reasoning" {
		items = items[:len(items)-1]
	}
	return items
}

func responsesUser(m run.Message) responsesItem {
	item := responsesItem{Type: "message", Role: run.RoleUser}
	for _, b := range m.Blocks {
		if b.Type == run.BlockFile {
			item.Content = append(item.Content, responsesPart{Type: "input_image", Image: dataURL(b)})
		} else if b.Text != "" {
			item.Content = append(item.Content, responsesPart{Type: "input_text", Text: b.Text})
		}
	}
	return item
}

func (c responsesCodec) decode(r *reply, data gjson.Result) error {
	index := data.Get("output_index").Int()
	switch data.Get("type").Str {
	case "response.output_item.added":
		c.openItem(r, index, data.Get("item.type").Str)
	case "response.output_text.delta", "response.refusal.delta":
		c.writeItem(r, c.openItem(r, index, "message"), data.Get("delta").Str)
	case "response.reasoning_summary_text.delta", "response.reasoning_text.delta":
		r.write(c.openItem(r, index, "reasoning"), data.Get("delta").Str)
	case "response.function_call_arguments.delta":
		r.write(c.openItem(r, index, "function_call"), data.Get("delta").Str)
	case "response.output_item.done":
		c.finishItem(r, index, data.Get("item"))
	case "response.completed", "response.incomplete", "response.failed":
		return c.finish(r, data.Get("response"))
	case "": // not streamed
		if data.Get("output").IsArray() {
			return c.finish(r, data)
		}
	}
	return nil
}

var responsesKinds = map[string]run.BlockType{"message": run.BlockText, "reasoning": run.BlockThinking, "function_call": run.BlockToolCall}

// openItem returns the part for an item of the output, and starts it if it is new.
func (responsesCodec) openItem(r *reply, index int64, itemType string) *part {
	kind := responsesKinds[itemType]
	if p := r.latest(func(p *part) bool { return p.index == index && p.kind == kind }); p != nil {
		return p
	}
	return r.open(kind, index)
}

// writeItem adds to an item's content. A reply's second message starts a new paragraph.
func (responsesCodec) writeItem(r *reply, p *part, content string) {
	hasText := func(p *part) bool { return p.kind == run.BlockText && p.text.Len() > 0 }
	if p.kind == run.BlockText && content != "" && !hasText(p) && r.latest(hasText) != nil {
		content = "\n\n" + content
	}
	r.write(p, content)
}

// finishItem reads a whole item, whose content may have been streamed already.
func (c responsesCodec) finishItem(r *reply, index int64, item gjson.Result) {
	p := c.openItem(r, index, item.Get("type").Str)
	if p.kind == "" || p.finished {
		return
	}
	p.finished = true
	p.id = item.Get("call_id").Str
	p.name = item.Get("name").Str
	if opaque := (responsesOpaque{item.Get("encrypted_content").Str, item.Get("phase").Str}); opaque != (responsesOpaque{}) {
		p.opaque = run.JSON(opaque)
	}
	r.size += len(p.id) + len(p.name)
	r.opaqueSize += len(p.opaque)
	if p.text.Len() > 0 {
		return
	}
	content := item.Get("arguments").Str
	for _, part := range append(item.Get("summary").Array(), item.Get("content").Array()...) {
		content += part.Get("text").Str + part.Get("refusal").Str
	}
	c.writeItem(r, p, content)
}

func (c responsesCodec) finish(r *reply, response gjson.Result) error {
	r.usage.readOpenAI(response, "input", "output")
	if response.Get("status").Str == "failed" {
		return reportedError(`{"error":` + cmp.Or(response.Get("error").Raw, "null") + `}`)
	}
	for i, item := range response.Get("output").Array() {
		if len(r.parts) <= maxReplyBlocks {
			c.finishItem(r, int64(i), item)
		}
	}
	switch response.Get("incomplete_details.reason").Str {
	case "":
		r.stop = run.StopEnd
	case "content_filter":
		r.stop = run.StopRefusal
	default:
		r.stop = run.StopLength
	}
	r.done = true
	return nil
}
