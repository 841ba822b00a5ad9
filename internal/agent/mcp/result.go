package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"reins/internal/agent/tool"
	"reins/internal/core/run"
	"reins/internal/host/document"
	"reins/internal/host/workspace"
)

const (
	maxResultBytes  = 1 << 20
	maxResultImages = 8
)

// renderResult turns a call's result into text for the model. If the tool reports a failure, the text is returned as the error.
func renderResult(ctx context.Context, result *sdk.CallToolResult) (string, error) {
	if result.NeedsInput() {
		return "", errors.New("the tool wants to ask for more input, which Reins cannot give it")
	}
	var parts []string
	hasText := false
	for _, content := range result.Content {
		parts = append(parts, renderContent(ctx, content))
		if text, ok := content.(*sdk.TextContent); ok && text.Text != "" {
			hasText = true
		}
	}
	// Servers should repeat structured content as text, and the model needs it only once.
	structured := string(run.JSON(result.StructuredContent))
	if structured != "null" && (!hasText || !repeatsData(parts, structured)) {
		parts = append(parts, structured)
	}
	text := strings.Join(parts, "\n")
	if len(text) > maxResultBytes {
		text = fmt.Sprintf("%s\n[the result goes on past the limit of %d MiB]", workspace.Excerpt(text, maxResultBytes), maxResultBytes>>20)
	}
	if result.IsError {
		return "", errors.New(cmp.Or(text, "the tool failed, and gave no reason"))
	}
	return cmp.Or(text, "(no output)"), nil
}

// repeatsData guesses whether the text parts already hold the structured data: one of them is JSON,
// or together they are at least half as long as the data. A summary such as "Found 3 rows" is neither.
func repeatsData(parts []string, data string) bool {
	size := 0
	for _, part := range parts {
		size += len(part)
		if gjson.Parse(part).Type == gjson.JSON && json.Valid([]byte(part)) {
			return true
		}
	}
	return size >= len(data)/2
}

func renderContent(ctx context.Context, content sdk.Content) string {
	switch c := content.(type) {
	case *sdk.TextContent:
		return c.Text
	case *sdk.ImageContent:
		return renderFile(ctx, "image", c.Data)
	case *sdk.AudioContent:
		return notShown("audio", c.MIMEType, c.Data)
	case *sdk.ResourceLink:
		return "[" + run.OneLine("resource "+c.URI+" "+cmp.Or(c.Description, c.Name), 4096) + "]"
	case *sdk.EmbeddedResource:
		resource := cmp.Or(c.Resource, &sdk.ResourceContents{})
		if resource.Text == "" && len(resource.Blob) > 0 {
			return "[resource " + resource.URI + "]\n" + renderFile(ctx, "resource", resource.Blob)
		}
		return "[resource " + resource.URI + "]\n" + resource.Text
	default:
		return notShown("content", "", nil)
	}
}

// renderFile returns the text of a file in a result, and adds its images to the call.
func renderFile(ctx context.Context, name string, data []byte) string {
	call := tool.CallFromContext(ctx)
	if len(call.Images) >= maxResultImages {
		return fmt.Sprintf("[%s not shown: the result is over the limit of %d images]", name, maxResultImages)
	}
	text, err := call.Read(ctx, name, data, document.Options{})
	if err != nil {
		return "[not shown: " + err.Error() + "]"
	}
	return text
}

func notShown(what, mimeType string, data []byte) string {
	return fmt.Sprintf("[%s, %s, %d bytes: not shown]", what, cmp.Or(mimeType, "unknown type"), len(data))
}
