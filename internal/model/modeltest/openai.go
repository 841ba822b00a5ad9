package modeltest

import (
	"cmp"
	"encoding/json"
	"io"
	"strings"

	"github.com/tidwall/gjson"

	"reins/internal/core/run"
)

type openAI struct{}

func (o openAI) decode(r *Request, doc gjson.Result) (err error) {
	for _, tool := range doc.Get("tools").Array() {
		r.Tools = append(r.Tools, tool.Get("function.name").Str)
	}
	for _, sent := range doc.Get("messages").Array() {
		switch sent.Get("role").Str {
		case "system", "developer":
			r.System += text(sent.Get("content"))
		case "tool":
			r.Messages = append(r.Messages, toolResult(sent.Get("tool_call_id").Str, text(sent.Get("content")), false))
		default:
			m, messageErr := o.message(sent)
			r.Messages = append(r.Messages, m)
			err = cmp.Or(err, messageErr)
		}
	}
	return err
}

func (openAI) message(sent gjson.Result) (m run.Message, err error) {
	m.Role = run.Role(sent.Get("role").Str)
	if thinking := sent.Get("reasoning_content").Str; thinking != "" {
		m.Blocks = append(m.Blocks, run.Block{Type: run.BlockThinking, Text: thinking})
	}
	for _, part := range sent.Get("content").Array() {
		if part.IsObject() && part.Get("type").Str == "image_url" {
			mime, data, _ := strings.Cut(strings.TrimPrefix(part.Get("image_url.url").Str, "data:"), ";base64,")
			b, imageErr := image(mime, data)
			m.Blocks = append(m.Blocks, b)
			err = cmp.Or(err, imageErr)
		} else if content := text(part); content != "" {
			m.Blocks = append(m.Blocks, run.Block{Type: run.BlockText, Text: content})
		}
	}
	for _, call := range sent.Get("tool_calls").Array() {
		m.Blocks = append(m.Blocks, run.Block{
			Type: run.BlockToolCall, ID: call.Get("id").Str, Name: call.Get("function.name").Str,
			Input: json.RawMessage(call.Get("function.arguments").Str),
		})
	}
	return m, err
}

func (o openAI) stream(x exchange, t Turn) {
	chunk := func(choices []object, usage object) {
		x.event("", object{"id": "chatcmpl-1", "object": "chat.completion.chunk", "model": x.Model, "choices": choices, "usage": usage})
	}
	add := func(delta object) { chunk([]object{{"index": 0, "delta": delta, "finish_reason": nil}}, nil) }
	add(object{"role": "assistant", "content": ""})
	if t.Thinking != "" {
		add(object{"reasoning_content": t.Thinking})
	}
	for _, piece := range t.Pieces {
		add(object{"content": piece})
		x.flush()
	}
	x.hold(t)
	for i, c := range t.Calls {
		add(object{"tool_calls": []object{{"index": i, "id": c.ID, "type": "function", "function": object{"name": c.Name, "arguments": ""}}}})
		for _, piece := range halves(c.Input) {
			add(object{"tool_calls": []object{{"index": i, "function": object{"arguments": piece}}}})
		}
	}
	x.cut(t)
	chunk([]object{{"index": 0, "delta": object{}, "finish_reason": o.stop(t)}}, nil)
	if x.doc.Get("stream_options.include_usage").Bool() {
		chunk([]object{}, o.usage(t))
	}
	_, _ = io.WriteString(x.w, "data: [DONE]\n\n")
}

func (o openAI) whole(x exchange, t Turn) object {
	message := object{"role": "assistant", "content": strings.Join(t.Pieces, "")}
	if t.Thinking != "" {
		message["reasoning_content"] = t.Thinking
	}
	var calls []object
	for _, c := range t.Calls {
		calls = append(calls, object{"id": c.ID, "type": "function", "function": object{"name": c.Name, "arguments": c.Input}})
		message["tool_calls"] = calls
	}
	return object{
		"id": "chatcmpl-1", "object": "chat.completion", "model": x.Model, "usage": o.usage(t),
		"choices": []object{{"index": 0, "message": message, "finish_reason": o.stop(t)}},
	}
}

func (openAI) usage(t Turn) object {
	return object{"prompt_tokens": t.InputTokens, "completion_tokens": t.OutputTokens, "total_tokens": t.InputTokens + t.OutputTokens}
}

func (openAI) stop(t Turn) string {
	if len(t.Calls) > 0 {
		return "tool_calls"
	}
	return "stop"
}
