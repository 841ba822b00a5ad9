package model

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"reins/internal/core/run"
)

// A server that has no parser for its model returns reasoning and tool calls as plain text. This
// file recognises both.

// thinkTags takes a leading <think>…</think> out of streamed text.
type thinkTags struct {
	state tagState
	held  string // may turn out to be part of a tag
}

type tagState int

const (
	beforeTags tagState = iota
	insideTags
	afterTags // skipping white space after the closing tag
	inText
)

func (t *thinkTags) write(r *reply, text string) {
	const opening, closing = "<think>", "</think>"
	text = t.held + text
	t.held = ""
	if t.state == beforeTags {
		trimmed := strings.TrimLeft(text, " \r\n")
		if rest, ok := strings.CutPrefix(trimmed, opening); ok {
			text = rest
			t.state = insideTags
		} else if strings.HasPrefix(opening, trimmed) && len(text) < 64 {
			t.held = text
			return
		} else {
			t.state = inText
		}
	}
	if t.state == insideTags {
		thought, rest, closed := strings.Cut(text, closing)
		if i := strings.LastIndexByte(thought, '<'); !closed && i >= 0 && strings.HasPrefix(closing, thought[i:]) {
			thought, t.held = thought[:i], thought[i:]
		}
		r.extend(run.BlockThinking, thought)
		if !closed {
			return
		}
		text = rest
		t.state = afterTags
	}
	if t.state == afterTags {
		text = strings.TrimLeft(text, " \r\n")
	}
	if text != "" {
		t.state = inText
		r.extend(run.BlockText, text)
	}
}

func (t *thinkTags) flush(r *reply) {
	if t.state == beforeTags && t.held != "" {
		r.extend(run.BlockText, t.held)
	}
}

// parseTextCall recognises a reply whose whole text is a JSON call to one of the tools.
func parseTextCall(text string, tools []Tool) (run.Block, bool) {
	text = strings.TrimSpace(text)
	for _, wrap := range [][2]string{
		{"<tool_call>", "</tool_call>"}, {"```json", "```"}, {"```", "```"}, {"<|python_tag|>", ""}, {"[TOOL_CALLS]", ""}, {"[", "]"},
	} {
		if inner, ok := strings.CutPrefix(text, wrap[0]); ok {
			text = strings.TrimSpace(strings.TrimSuffix(inner, wrap[1]))
		}
	}
	if !strings.HasPrefix(text, "{") || !json.Valid([]byte(text)) {
		return run.Block{}, false
	}
	call := gjson.Parse(text)
	name := call.Get("name").Str
	args := cmp.Or(call.Get("arguments").Raw, call.Get("parameters").Raw)
	if args == "" || !slices.ContainsFunc(tools, func(t Tool) bool { return t.Name == name }) {
		return run.Block{}, false
	}
	b := run.Block{Type: run.BlockToolCall, ID: newCallID(), Name: name}
	b.Input, b.Text = parseArguments(args)
	return b, true
}
