package mcp

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"reins/internal/base/plaintext"
	"reins/internal/core/run"
	"reins/internal/host/workspace"
)

const maxResultBytes = 1 << 20

// renderResult turns the result of a call into text. A tool's own failure is the error.
func renderResult(result gjson.Result) (string, error) {
	if result.Get("resultType").Str == "input_required" {
		return "", errors.New("the tool wants to ask for more input, which Reins cannot give it")
	}
	var parts []string
	hasText := false
	for _, block := range result.Get("content").Array() {
		parts = append(parts, renderBlock(block))
		hasText = hasText || block.Get("text").Str != ""
	}
	// A server is to repeat structured content as text, and a model needs it once.
	if data := result.Get("structuredContent"); data.Type != gjson.Null && (!hasText || !repeats(parts, data)) {
		parts = append(parts, data.Get("@ugly").Raw)
	}
	text := strings.Join(parts, "\n")
	if len(text) > maxResultBytes {
		text = fmt.Sprintf("%s\n[the result goes on past the limit of %d MiB]", workspace.Excerpt(text, maxResultBytes), maxResultBytes>>20)
	}
	if result.Get("isError").Bool() {
		return "", errors.New(cmp.Or(text, "the tool failed, and gave no reason"))
	}
	return cmp.Or(text, "(no output)"), nil
}

// repeats reports whether the text stands for the data: it is JSON, or is no shorter
// than half of it. A mere "Found 3 rows" does not.
func repeats(parts []string, data gjson.Result) bool {
	size := 0
	for _, part := range parts {
		size += len(part)
		if gjson.Parse(part).Type == gjson.JSON && gjson.Valid(part) {
			return true
		}
	}
	return size >= len(data.Raw)/2
}

func renderBlock(block gjson.Result) string {
	switch kind := block.Get("type").Str; kind {
	case "text":
		return block.Get("text").Str
	case "resource_link":
		return "[" + run.OneLine("resource "+block.Get("uri").Str+" "+cmp.Or(block.Get("description").Str, block.Get("name").Str), 4096) + "]"
	case "resource":
		resource := block.Get("resource")
		data, _ := base64.StdEncoding.DecodeString(resource.Get("blob").Str)
		if !plaintext.IsText(data) {
			return notShown("resource "+resource.Get("uri").Str, resource.Get("mimeType").Str, len(data))
		}
		return "[resource " + resource.Get("uri").Str + "]\n" + cmp.Or(resource.Get("text").Str, string(data))
	default:
		return notShown(kind, block.Get("mimeType").Str, base64.RawStdEncoding.DecodedLen(len(strings.TrimRight(block.Get("data").Str, "="))))
	}
}

func notShown(what, mime string, size int) string {
	return fmt.Sprintf("[%s, %s, %d bytes: not shown]", what, cmp.Or(mime, "unknown type"), size)
}
