package modeltest

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"reins/internal/core/run"
)

func checkEnvelope(r Request) error {
	switch {
	case !json.Valid(r.Body):
		return errors.New("the body is not JSON")
	case r.Model == "":
		return errors.New("model is required")
	}
	return nil
}

// checkConversation enforces the rules that the protocols share. It also sets each tool result's
// Name from its call, because no protocol repeats the name.
func checkConversation(messages []run.Message) error {
	if len(messages) == 0 {
		return errors.New("at least one message is required")
	}
	used := map[string]bool{}
	var open []run.Block // calls that await their results
	for i, m := range messages {
		if m.Role == run.RoleTool {
			result := &m.Blocks[0]
			at := slices.IndexFunc(open, func(call run.Block) bool { return call.ID == result.ID })
			if at < 0 {
				return fmt.Errorf("messages.%d: tool result %q answers no open tool call", i, result.ID)
			}
			result.Name = open[at].Name
			open = slices.Delete(open, at, at+1)
			continue
		}
		if len(open) > 0 {
			break
		}
		if m.Role != run.RoleUser && m.Role != run.RoleAssistant {
			return fmt.Errorf("messages.%d: unexpected role %q", i, m.Role)
		}
		if !slices.ContainsFunc(m.Blocks, hasContent) {
			return fmt.Errorf("messages.%d: content must not be empty", i)
		}
		open = m.Calls()
		for _, call := range open {
			if call.ID == "" || used[call.ID] {
				return fmt.Errorf("messages.%d: tool call ids must be unique, and %q is not", i, call.ID)
			}
			used[call.ID] = true
		}
	}
	if len(open) > 0 {
		return fmt.Errorf("tool call %q has no result immediately after it", open[0].ID)
	}
	return nil
}

func hasContent(b run.Block) bool {
	return b.Type == run.BlockFile || b.Type == run.BlockToolCall || b.Type == run.BlockText && strings.TrimSpace(b.Text) != ""
}

func image(mime, encoded string) (run.Block, error) {
	data, err := base64.StdEncoding.DecodeString(encoded)
	b := run.Block{Type: run.BlockFile, File: &run.FileInfo{MIME: mime, Size: len(data)}, Data: data}
	if err != nil || len(data) == 0 || !b.File.IsImage() {
		return b, fmt.Errorf("could not process an image of type %q", mime)
	}
	return b, nil
}

func toolResult(id, text string, isError bool) run.Message {
	return run.Message{Role: run.RoleTool, Blocks: []run.Block{{Type: run.BlockToolResult, ID: id, Text: text, IsError: isError}}}
}
