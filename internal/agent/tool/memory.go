package tool

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"reins/internal/core/run"
	"reins/internal/host/workspace"
)

const maxNoteBytes = 8 << 10

var (
	memorySearch = toolSpec("memory_search", "Search your notes and past conversations by keywords.",
		required("query", "string", ""))
	memoryWrite = toolSpec("memory_write", "Note something for later conversations.",
		required("text", "string", ""),
		optional("daily", "boolean", "for today's log, not a lasting fact"))
)

// Notes is the memory that a run may use.
type Notes interface {
	// Folder is the path that policy is asked about for a search.
	Folder() workspace.Path
	// File returns the file that a note would be added to.
	File(daily bool) (workspace.Path, error)
	Add(ctx context.Context, file workspace.Path, text string) error
	// Search reads only the files that the authorized intent covers.
	Search(ctx context.Context, authorized run.Intent, query string) (string, error)
}

type queryInput struct {
	Query string `json:"query"`
}

type noteInput struct {
	Text  string      `json:"text"`
	Daily lenientBool `json:"daily"`
}

// Memory returns the tools that search a memory and add to it.
func Memory(notes Notes) []Tool {
	search := func(in queryInput) (Plan, error) {
		intent := run.Intent{Action: run.ActionReadFile, Tool: memorySearch().Name, Path: string(notes.Folder())}
		intent.Summary = "search " + intent.Path + " and past conversations\n\n" + in.Query
		return Plan{Intent: intent, Do: func(ctx context.Context) (string, error) { return notes.Search(ctx, intent, in.Query) }}, nil
	}
	write := func(in noteInput) (Plan, error) {
		text := strings.TrimSpace(in.Text)
		file, err := notes.File(bool(in.Daily))
		switch {
		case err != nil:
			return Plan{}, err
		case text == "" || strings.ContainsRune(text, 0):
			return Plan{}, errors.New("text is empty, or is not text")
		case len(text) > maxNoteBytes:
			return Plan{}, fmt.Errorf("a note is at most %d KiB: use write_file for a longer one, in %s", maxNoteBytes>>10, notes.Folder())
		}
		return Plan{
			Intent: run.Intent{Action: run.ActionApplyPatch, Path: string(file), Summary: "add to " + string(file) + "\n\n" + text},
			Do: func(ctx context.Context) (string, error) {
				return "Added to " + string(file) + ".", notes.Add(ctx, file, text)
			},
		}, nil
	}
	return []Tool{newTool(memorySearch, true, search), newTool(memoryWrite, false, write)}
}
