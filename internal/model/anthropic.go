package model

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"reins/internal/base/pattern"
	"reins/internal/core/run"
)

const anthropicVersion = "2023-06-01"

type anthropicCodec struct{}

type anthropicRequest struct {
	Model        string             `json:"model"`
	MaxTokens    int                `json:"max_tokens"`
	Stream       bool               `json:"stream"`
	Thinking     *anthropicThinking `json:"thinking,omitempty"`
	OutputConfig anthropicOutput    `json:"output_config,omitzero"`
	Temperature  *float64           `json:"temperature,omitempty"`
	TopP         *float64           `json:"top_p,omitempty"`
	Stop         []string           `json:"stop_sequences,omitempty"`
	Choice       anthropicChoice    `json:"tool_choice,omitzero"`
	Tools        []anthropicTool    `json:"tools,omitempty"`
	System       []anthropicBlock   `json:"system,omitempty"`
	Messages     []anthropicMessage `json:"messages"`
}

type anthropicThinking struct {
	Type   string `json:"type"`
	Budget int    `json:"budget_tokens,omitempty"`
}

type anthropicOutput struct {
	Effort run.Thinking     `json:"effort,omitempty"`
	Format *anthropicFormat `json:"format,omitempty"`
}

type anthropicFormat struct {
	Type   string          `json:"type"`
	Schema json.RawMessage `json:"schema"`
}

type anthropicChoice struct {
	Type   string `json:"type"`
	Name   string `json:"name,omitempty"`
	Single bool   `json:"disable_parallel_tool_use,omitempty"`
}

type anthropicTool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Schema      json.RawMessage `json:"input_schema"`
}

type anthropicMessage struct {
	Role    run.Role         `json:"role"`
	Content []anthropicBlock `json:"content"`
}

type anthropicBlock struct {
	Type     string           `json:"type"`
	Text     string           `json:"text,omitempty"`
	Source   *anthropicSource `json:"source,omitempty"`
	Thinking *string          `json:"thinking,omitempty"` // sent even if empty
	thinkingOpaque
	ID        string          `json:"id,omitempty"`
	Name      string          `json:"name,omitempty"`
	Input     json.RawMessage `json:"input,omitempty"`
	ToolUseID string          `json:"tool_use_id,omitempty"`
	Content   string          `json:"content,omitempty"`
	IsError   bool            `json:"is_error,omitempty"`
	Cache     json.RawMessage `json:"cache_control,omitempty"`
}

// thinkingOpaque is the content of a thinking block's Opaque: the signature, or the data of
// redacted thinking.
type thinkingOpaque struct {
	Signature string `json:"signature,omitempty"`
	Data      string `json:"data,omitempty"`
}

type anthropicSource struct {
	Type string `json:"type"`
	MIME string `json:"media_type"`
	Data []byte `json:"data"`
}

const cacheControl = `{"type":"ephemeral"}`

func (anthropicCodec) path() string { return "/messages" }

func (anthropicCodec) encode(req Request, t target) (body []byte, warnings []string) {
	out := anthropicRequest{Model: t.ref.Name, MaxTokens: t.maxOutput, Stream: true}
	for _, tool := range req.Tools {
		out.Tools = append(out.Tools, anthropicTool(tool))
	}
	if req.System != "" {
		out.System = []anthropicBlock{{Type: "text", Text: req.System, Cache: json.RawMessage(cacheControl)}}
	}
	for _, m := range req.Messages {
		role := run.RoleUser
		if m.Role == run.RoleAssistant {
			role = m.Role
		}
		blocks := anthropicBlocks(m, t)
		if n := len(out.Messages); n > 0 && out.Messages[n-1].Role == role {
			out.Messages[n-1].Content = append(out.Messages[n-1].Content, blocks...)
		} else if len(blocks) > 0 {
			out.Messages = append(out.Messages, anthropicMessage{Role: role, Content: blocks})
		}
	}
	// Mark the last two user messages for caching. The last mark writes the cache. The earlier mark
	// is where the previous turn wrote it, which may be further back than the server searches by
	// itself.
	marks := 0
	for i := len(out.Messages) - 1; i >= 0 && marks < 2; i-- {
		if m := out.Messages[i]; m.Role == run.RoleUser {
			m.Content[len(m.Content)-1].Cache = json.RawMessage(cacheControl)
			marks++
		}
	}
	warnings = append(out.setOptions(req), out.setThinking(req.Thinking, t)...)
	return run.JSON(out), warnings
}

func (out *anthropicRequest) setOptions(req Request) (warnings []string) {
	out.Stop = req.Stop
	// The API accepts either top_p or temperature, and no temperature above 1.
	out.TopP = req.TopP
	if req.Temperature != nil {
		out.Temperature = new(min(*req.Temperature, 1))
		out.TopP = nil
		if *req.Temperature > 1 || req.TopP != nil {
			warnings = append(warnings, "takes a temperature of at most 1, and no top_p beside it")
		}
	}
	if req.Format != nil {
		out.OutputConfig.Format = &anthropicFormat{"json_schema", req.Format}
	}
	switch c := req.Choice; {
	case c == Choice{} || len(req.Tools) == 0:
	case c.None:
		out.Choice = anthropicChoice{Type: "none"}
	case c.Name != "":
		out.Choice = anthropicChoice{"tool", c.Name, c.Single}
	case c.Required:
		out.Choice = anthropicChoice{"any", "", c.Single}
	default:
		out.Choice = anthropicChoice{"auto", "", c.Single}
	}
	return warnings
}

func (out *anthropicRequest) setThinking(level run.Thinking, t target) (warnings []string) {
	switch {
	case level == "":
		return nil
	case level == run.ThinkingOff:
		out.Thinking = &anthropicThinking{Type: "disabled"}
		return nil
	case !t.has(olderThinking):
		out.Thinking = &anthropicThinking{Type: "adaptive"}
		out.OutputConfig.Effort = level
		if level == run.ThinkingMinimal {
			out.OutputConfig.Effort = run.ThinkingLow
		}
		return nil
	}
	budget := min(out.MaxTokens*3/4, map[run.Thinking]int{
		run.ThinkingMinimal: 1024, run.ThinkingLow: 2048, run.ThinkingMedium: 6144, run.ThinkingHigh: 12288, run.ThinkingXHigh: 32768,
	}[level])
	// A turn that began without thinking must end without it.
	n := len(out.Messages)
	midTurn := n > 1 && out.Messages[n-1].Content[0].Type == "tool_result"
	if budget < 1024 {
		return []string{"has too little output left to think, so it runs without thinking: raise max_output_tokens or the budget"}
	}
	if !midTurn || out.turnBeganThinking() {
		out.Thinking = &anthropicThinking{Type: "enabled", Budget: budget}
	}
	return nil
}

func (out *anthropicRequest) turnBeganThinking() bool {
	i := len(out.Messages) - 1
	for i > 1 && out.Messages[i].Content[0].Type == "tool_result" {
		i -= 2
	}
	return i+1 < len(out.Messages) && strings.HasSuffix(out.Messages[i+1].Content[0].Type, "thinking")
}

func anthropicBlocks(m run.Message, t target) []anthropicBlock {
	var blocks []anthropicBlock
	onlyThinking := true
	for _, b := range m.Blocks {
		switch b.Type {
		case run.BlockThinking:
			// A thinking block is valid only for the model that signed it.
			var opaque thinkingOpaque
			if m.Model != t.ref || json.Unmarshal(b.Opaque, &opaque) != nil {
				continue
			}
			if opaque.Data != "" {
				blocks = append(blocks, anthropicBlock{Type: "redacted_thinking", thinkingOpaque: opaque})
			} else if opaque.Signature != "" {
				blocks = append(blocks, anthropicBlock{Type: "thinking", Thinking: &b.Text, thinkingOpaque: opaque})
			}
			continue
		case run.BlockText:
			if strings.TrimSpace(b.Text) == "" {
				continue
			}
			blocks = append(blocks, anthropicBlock{Type: "text", Text: b.Text})
		case run.BlockFile:
			blocks = append(blocks, anthropicBlock{Type: "image", Source: &anthropicSource{"base64", b.File.MIME, b.Data}})
		case run.BlockToolCall:
			blocks = append(blocks, anthropicBlock{Type: "tool_use", ID: anthropicID(b.ID), Name: toolName(b.Name), Input: b.Input})
		case run.BlockToolResult:
			blocks = append(blocks, anthropicBlock{Type: "tool_result", ToolUseID: anthropicID(b.ID), Content: b.Text, IsError: b.IsError})
		}
		onlyThinking = false
	}
	if onlyThinking {
		return nil
	}
	return blocks
}

var plainName = pattern.New(`[a-zA-Z0-9_-]+`, 1, 64)

// anthropicID replaces an id from another server that the API would refuse.
func anthropicID(id string) string {
	if plainName.Match(id) {
		return id
	}
	return hashedID(id)
}

func hashedID(id string) string { return fmt.Sprintf("call_%.12x", sha256.Sum256([]byte(id))) }

// toolName replaces an invalid tool name that a model made up, which the APIs would reject in the
// history.
func toolName(name string) string {
	if plainName.Match(name) {
		return name
	}
	return "unknown_tool"
}

func (c anthropicCodec) decode(r *reply, data gjson.Result) error {
	switch data.Get("type").Str {
	case "message": // not streamed
		r.usage.readAnthropic(data)
		for i, block := range data.Get("content").Array() {
			p := c.openBlock(r, int64(i), block)
			if p.kind == run.BlockToolCall {
				r.write(p, block.Get("input").Raw)
			}
		}
		r.stop = anthropicStop(data.Get("stop_reason").Str)
		r.done = true
	case "message_start":
		r.usage.readAnthropic(data.Get("message"))
	case "content_block_start":
		c.openBlock(r, data.Get("index").Int(), data.Get("content_block"))
	case "content_block_delta":
		index := data.Get("index").Int()
		delta := data.Get("delta")
		p := r.latest(func(p *part) bool { return p.index == index })
		if p == nil {
			return fmt.Errorf("it sent a piece of block %d, which it had not begun", index)
		}
		r.write(p, delta.Get("text").Str+delta.Get("thinking").Str+delta.Get("partial_json").Str)
		signature := delta.Get("signature").Str
		p.signature.WriteString(signature)
		r.size += len(signature)
	case "message_delta":
		r.usage.readAnthropic(data)
		r.stop = anthropicStop(data.Get("delta.stop_reason").Str)
	case "message_stop":
		r.done = true
	}
	return nil
}

func (anthropicCodec) openBlock(r *reply, index int64, block gjson.Result) *part {
	p := r.open("", index)
	switch block.Get("type").Str {
	case "text":
		p.kind = run.BlockText
	case "thinking":
		p.kind = run.BlockThinking
		p.signature.WriteString(block.Get("signature").Str)
	case "redacted_thinking":
		p.kind = run.BlockThinking
		p.opaque = run.JSON(thinkingOpaque{Data: block.Get("data").Str})
	case "tool_use":
		p.kind = run.BlockToolCall
		p.id = block.Get("id").Str
		p.name = block.Get("name").Str
	}
	r.size += p.signature.Len() + len(p.opaque) + len(p.id) + len(p.name)
	r.write(p, block.Get("text").Str+block.Get("thinking").Str)
	return p
}

func anthropicStop(reason string) run.Stop {
	switch reason {
	case "":
		return ""
	case "max_tokens", "model_context_window_exceeded":
		return run.StopLength
	case "refusal":
		return run.StopRefusal
	}
	return run.StopEnd
}
