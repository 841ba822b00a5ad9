package model

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"strings"

	"github.com/tidwall/gjson"

	"reins/internal/core/run"
)

const (
	maxReplyBytes  = 4 << 20
	maxReplyBlocks = 256
)

// reply gathers a model's answer as it streams in.
type reply struct {
	onText func(string)
	parts  []*part
	// size counts what the model wrote, and opaqueSize the encrypted forms of its reasoning.
	size, opaqueSize int
	usage            measured
	stop             run.Stop
	done             bool // the stream's last event has come
	thinkTags        thinkTags
	// fingerprint is how a server with the chat API names its own software.
	fingerprint string
}

// part is a block under construction.
type part struct {
	kind      run.BlockType
	index     int64 // the stream's number for it; -1 if it has none
	id, name  string
	text      strings.Builder // text, thinking or a call's arguments
	opaque    json.RawMessage
	signature strings.Builder
	details   []reasoningDetail
	arguments argumentScanner
	finished  bool // the whole of it has been read
}

func (r *reply) open(kind run.BlockType, index int64) *part {
	p := &part{kind: kind, index: index}
	r.parts = append(r.parts, p)
	return p
}

// latest returns the last part that matches, or nil.
func (r *reply) latest(match func(*part) bool) *part {
	for i := len(r.parts) - 1; i >= 0; i-- {
		if match(r.parts[i]) {
			return r.parts[i]
		}
	}
	return nil
}

func (r *reply) write(p *part, s string) {
	if s == "" {
		return
	}
	r.size += len(s)
	p.text.WriteString(s)
	if p.kind == run.BlockText && r.onText != nil {
		r.onText(s)
	}
}

// message returns the finished reply. Each tool call gets an id that is not in the history, because
// some servers number calls from zero on every turn and others reject a repeated id. A refusal has no
// blocks: what came before it must be neither shown nor run.
func (r *reply) message(history []run.Message) (run.Message, error) {
	if r.stop == "" && !r.done {
		return run.Message{}, errors.New("its reply was cut off")
	}
	m := run.Message{Role: run.RoleAssistant, Stop: r.stop}
	if r.stop == run.StopRefusal {
		return m, nil
	}
	ids := map[string]bool{"": true}
	for _, earlier := range history {
		for _, call := range earlier.Calls() {
			ids[call.ID] = true
		}
	}
	for _, p := range r.parts {
		b := run.Block{Type: p.kind, Text: p.text.String(), Opaque: p.opaque}
		if p.signature.Len() > 0 {
			b.Opaque = run.JSON(thinkingOpaque{Signature: p.signature.String()})
		}
		if len(p.details) > 0 {
			b.Opaque = run.JSON(p.details)
		}
		switch {
		case p.kind == run.BlockToolCall:
			if ids[p.id] {
				p.id = newCallID()
			}
			ids[p.id] = true
			b.ID, b.Name = p.id, p.name
			b.Input, b.Text = parseArguments(b.Text)
			m.Stop = run.StopTools // overrides the server's stop reason
		case p.kind == "" || b.Text == "" && b.Opaque == nil:
			continue
		}
		m.Blocks = append(m.Blocks, b)
	}
	if m.Stop == "" || m.Stop == run.StopTools && len(m.Calls()) == 0 {
		m.Stop = run.StopEnd
	}
	return m, nil
}

func newCallID() string { return "call_" + rand.Text() }

// parseArguments returns a tool call's input as a JSON object. If text is not an object, input is
// {} and the text is returned as broken.
func parseArguments(text string) (input json.RawMessage, broken string) {
	text = strings.TrimSpace(text)
	if v := gjson.Parse(text); v.Type == gjson.String {
		text = strings.TrimSpace(v.Str) // encoded twice
	}
	if strings.HasPrefix(text, "{") && json.Valid([]byte(text)) && !run.TooDeep([]byte(text)) {
		return json.RawMessage(strings.ToValidUTF8(text, "\uFFFD")), ""
	}
	if text == "null" {
		text = ""
	}
	return json.RawMessage("{}"), text
}
