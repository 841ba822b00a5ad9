package tool

import (
	"context"
	"fmt"

	"reins/internal/core/run"
)

var readSaved = toolSpec("read_saved", "Read on in a long tool result that was cut.",
	required("id", "string", ""),
	required("offset", "integer", "in bytes"))

type savedInput struct {
	ID     string     `json:"id"`
	Offset lenientInt `json:"offset"`
}

// ReadSaved returns the tool that reads a result that Truncate has shortened, pageBytes at a time.
func ReadSaved(file func(ctx context.Context, id string) ([]byte, error), pageBytes func() int) Tool {
	return newTool(readSaved, true, func(in savedInput) (Plan, error) {
		return Plan{Do: func(ctx context.Context) (string, error) {
			data, err := file(ctx, in.ID)
			if err != nil {
				return "", err
			}
			rest := run.Tail(string(data), max(0, len(data)-int(in.Offset)))
			page := run.Head(rest, pageBytes()-noteBytes)
			if len(page) == len(rest) {
				return page + "\n[end]", nil
			}
			return fmt.Sprintf("%s\n[go on at offset %d of %d]", page, len(data)-len(rest)+len(page), len(data)), nil
		}}, nil
	})
}

// noteBytes is reserved for the note that tells the model how to read the rest.
const noteBytes = 200

// MinResultBytes is the smallest limit that Truncate and ReadSaved support.
const MinResultBytes = 2 * noteBytes

// Truncate shortens text to limit bytes, keeping its start and its end. If it removed anything, it
// also returns the whole text as a file for the caller to store.
func Truncate(text string, limit int) (string, *run.File) {
	if len(text) <= limit {
		return text, nil
	}
	whole := run.NewFile("result.txt", "text/plain", []byte(text))
	room := limit - noteBytes
	head, tail := run.Head(text, room*3/4), run.Tail(text, room/4)
	return fmt.Sprintf("%s\n[%d bytes cut here; read_saved {\"id\":%q,\"offset\":%d} goes on]\n%s",
		head, len(text)-len(head)-len(tail), whole.ID, len(head), tail), &whole
}
