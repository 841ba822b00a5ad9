package client

import (
	"context"
	"net/http"
)

// Change is a path that a run added, changed or deleted.
type Change struct {
	// Path is relative to the workspace, or starts with "~/" in the agent's home, or is absolute. A
	// folder's path ends in a slash.
	Path string `json:"path"`
	// Kind is added, changed or deleted.
	Kind string `json:"kind"`
	// Diff is a unified diff, or a line that says why there is none. Secrets in it are redacted.
	Diff string `json:"diff,omitempty"`
	// Files is set on a .git folder, and counts the changes to git's own files that it stands for.
	Files int `json:"files,omitempty"`
}

// ChangeList is a page of a run's changes.
type ChangeList struct {
	Changes []Change `json:"changes"`
	// Total counts the changes on all pages.
	Total      int    `json:"total"`
	NextCursor string `json:"next_cursor,omitempty"`
	// Withheld is set if the run's runner shares only metadata. Changes is then empty.
	Withheld bool `json:"withheld,omitempty"`
}

// ChangeQuery chooses a page of a run's changes.
type ChangeQuery struct {
	Page
	// All lists git's own files one by one.
	All bool
}

// UndoRequest is the body of an undo.
type UndoRequest struct {
	// Force also replaces files that have changed since the run.
	Force bool `json:"force,omitempty"`
}

// Undo is what an undo did.
type Undo struct {
	// ID names the undo. Undoing that id takes it back. It is empty if there was nothing to put back.
	ID string `json:"undo_id,omitempty"`
	// Changes has the first 500 of the changes that were put back, and Total counts them all.
	Changes []Change `json:"changes"`
	Total   int      `json:"total"`
	// Notes tell of what is not as it was before the run.
	Notes []string `json:"notes,omitempty"`
	// Withheld is set if the run's runner shares only metadata. Changes is then empty.
	Withheld bool `json:"withheld,omitempty"`
}

// Changes lists what a run changed, with diffs. id may also be an Undo's.
func (c *Client) Changes(ctx context.Context, id string, q ChangeQuery) (ChangeList, error) {
	var all string
	if q.All {
		all = "true"
	}
	return get[ChangeList](ctx, c, "/api/runs/"+escape(id)+"/changes"+q.query("all", all))
}

// Undo puts back what a run changed. id may also be an earlier Undo's. If a file has changed since, it
// fails with the code conflict and changes nothing, unless req.Force is set.
func (c *Client) Undo(ctx context.Context, id string, req UndoRequest) (Undo, error) {
	return send[Undo](ctx, c, http.MethodPost, "/api/runs/"+escape(id)+"/undo", req)
}
