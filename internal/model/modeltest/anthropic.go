package modeltest

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"reins/internal/core/run"
)

type anthropic struct{}

// text joins content that is a string or a list of parts.
func text(content gjson.Result) string {
	var all strings.Builder
	for _, part := range content.Array() {
		if part.IsObject() {
			part = part.Get("text")
		}
		all.WriteString(part.Str)
	}
	return all.String()
}

func (a anthropic) decode(r *Request, doc gjson.Result) (err error) {
	if doc.Get("max_tokens").Int() < 1 {
		err = errors.New("max_tokens is required")
	}
	r.System = text(doc.Get("system"))
	for _, tool := range doc.Get("tools").Array() {
		r.Tools = append(r.Tools, tool.Get("name").Str)
	}
	for _, sent := range doc.Get("messages").Array() {
		m := run.Message{Role: run.Role(sent.Get("role").Str)}
		if m.Role != run.RoleUser && m.Role != run.RoleAssistant {
			return fmt.Errorf("unexpected role %q", m.Role)
		}
		results := 0
		for _, part := range sent.Get("content").Array() {
			if part.Get("type").Str != "tool_result" {
				b, blockErr := a.block(part)
				m.Blocks = append(m.Blocks, b)
				err = cmp.Or(err, blockErr)
				continue
			}
			if len(m.Blocks) > 0 || m.Role != run.RoleUser {
				err = cmp.Or(err, errors.New("tool results must come first in a user message"))
			}
			results++
			r.Messages = append(r.Messages, toolResult(part.Get("tool_use_id").Str, text(part.Get("content")), part.Get("is_error").Bool()))
		}
		if results == 0 || len(m.Blocks) > 0 {
			r.Messages = append(r.Messages, m)
		}
	}
	return err
}

var toolUseID = regexp.MustCompile(`^[a-zA-Z0-9_-]+$`)

func (anthropic) block(part gjson.Result) (b run.Block, err error) {
	switch kind := part.Get("type").Str; {
	case kind == "text" || part.Type == gjson.String:
		b = run.Block{Type: run.BlockText, Text: text(part)}
		if !hasContent(b) {
			err = errors.New("text content blocks must not be empty")
		}
	case kind == "image":
		return image(part.Get("source.media_type").Str, part.Get("source.data").Str)
	case kind == "thinking":
		signature := part.Get("signature").Str
		b = run.Block{Type: run.BlockThinking, Text: part.Get("thinking").Str, Opaque: run.JSON(object{"signature": signature})}
		if signature == "" || !part.Get("thinking").Exists() {
			err = errors.New("a thinking block needs its text and its signature")
		}
	case kind == "document" && part.Get("source.type").Str == "url":
		b = run.Block{Type: run.BlockText, Text: part.Get("source.url").Str}
	case kind == "redacted_thinking":
		b = run.Block{Type: run.BlockThinking, Opaque: run.JSON(object{"data": part.Get("data").Str})}
	case kind == "tool_use":
		input := part.Get("input")
		b = run.Block{Type: run.BlockToolCall, ID: part.Get("id").Str, Name: part.Get("name").Str, Input: json.RawMessage(input.Raw)}
		if !toolUseID.MatchString(b.ID) || b.Name == "" || !input.IsObject() {
			err = fmt.Errorf("tool_use %q needs a plain id, a name and an object as input", b.ID)
		}
	default:
		err = fmt.Errorf("unknown content type %q", kind)
	}
	return b, err
}

func (a anthropic) stream(x exchange, t Turn) {
	x.event("message_start", object{"message": object{
		"id": "msg_" + rand.Text(), "type": "message", "role": "assistant", "model": x.Model, "content": []object{},
		"usage": object{"input_tokens": t.InputTokens, "output_tokens": 1},
	}})
	index := 0
	begin := func(block object) { x.event("content_block_start", object{"index": index, "content_block": block}) }
	add := func(kind, field, piece string) {
		x.event("content_block_delta", object{"index": index, "delta": object{"type": kind, field: piece}})
	}
	end := func() {
		x.event("content_block_stop", object{"index": index})
		index++
	}
	if t.Thinking != "" || t.Signature != "" {
		begin(object{"type": "thinking", "thinking": "", "signature": ""})
		add("thinking_delta", "thinking", t.Thinking)
		if t.Signature != "" {
			add("signature_delta", "signature", t.Signature)
		}
		end()
	}
	if len(t.Pieces) > 0 {
		begin(object{"type": "text", "text": ""})
		for _, piece := range t.Pieces {
			add("text_delta", "text", piece)
			x.flush()
		}
		end()
	}
	x.hold(t)
	for _, c := range t.Calls {
		begin(object{"type": "tool_use", "id": c.ID, "name": c.Name, "input": object{}})
		for _, piece := range halves(c.Input) {
			add("input_json_delta", "partial_json", piece)
		}
		end()
	}
	x.cut(t)
	x.event("message_delta", object{"delta": object{"stop_reason": a.stop(t)}, "usage": object{"output_tokens": t.OutputTokens}})
	x.event("message_stop", object{})
}

func (a anthropic) whole(x exchange, t Turn) object {
	content := []object{}
	if t.Thinking != "" || t.Signature != "" {
		content = append(content, object{"type": "thinking", "thinking": t.Thinking, "signature": t.Signature})
	}
	if len(t.Pieces) > 0 {
		content = append(content, object{"type": "text", "text": strings.Join(t.Pieces, "")})
	}
	for _, c := range t.Calls {
		var input any = c.Input
		if json.Valid([]byte(c.Input)) {
			input = json.RawMessage(c.Input)
		}
		content = append(content, object{"type": "tool_use", "id": c.ID, "name": c.Name, "input": input})
	}
	return object{
		"id": "msg_" + rand.Text(), "type": "message", "role": "assistant", "model": x.Model, "content": content, "stop_reason": a.stop(t),
		"usage": object{"input_tokens": t.InputTokens, "output_tokens": t.OutputTokens},
	}
}

func (anthropic) stop(t Turn) string {
	if len(t.Calls) > 0 {
		return "tool_use"
	}
	return "end_turn"
}
