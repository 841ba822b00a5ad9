package run

// ChangeKind says what a run did to a path.
type ChangeKind string

// The kinds of change.
const (
	ChangeAdded   ChangeKind = "added"
	ChangeChanged ChangeKind = "changed"
	ChangeDeleted ChangeKind = "deleted"
)

// Change is a path that a run added, changed or deleted.
type Change struct {
	// Path is relative to the workspace, or starts with "~/" in the agent's home, or is absolute. A
	// folder's path ends in a slash.
	Path string     `json:"path"`
	Kind ChangeKind `json:"kind"`
	// Diff is a unified diff, or a line that says why there is none.
	Diff string `json:"diff,omitempty"`
	// Files is set on a .git folder, and counts the changes to git's own files that it stands for.
	Files int `json:"files,omitempty"`
}

// ChangesQuery chooses a page of a run's changes.
type ChangesQuery struct {
	Offset int `json:"offset,omitempty"`
	Limit  int `json:"limit,omitempty"`
	// All lists git's own files one by one.
	All bool `json:"all,omitempty"`
}

// Changes is one page of a run's changes.
type Changes struct {
	Changes []Change `json:"changes"`
	// Total counts the changes on all pages.
	Total int `json:"total"`
	// Next is the cursor of the next page, if there is one.
	Next string `json:"next,omitempty"`
	// Withheld is set if the run's runner shares only metadata, and so sent only Total.
	Withheld bool `json:"withheld,omitempty"`
}

// UndoRequest asks for a run's changes to be put back.
type UndoRequest struct {
	// ID is a run's id, or the id of an undo that is to be taken back.
	ID string `json:"id"`
	// Force also replaces files that have changed since.
	Force bool `json:"force,omitempty"`
	// By names who asks, for the audit log.
	By string `json:"by"`
}

// Undone is what an undo did.
type Undone struct {
	// ID names the undo, so that it can be undone too. It is empty if there was nothing to put back.
	ID string `json:"id,omitempty"`
	// Changes has the first of the changes that were put back, and Total counts them all.
	Changes []Change `json:"changes"`
	Total   int      `json:"total"`
	// Notes tell of what is not as it was before.
	Notes []string `json:"notes,omitempty"`
	// Withheld is set if the run's runner shares only metadata, and so sent no paths.
	Withheld bool `json:"withheld,omitempty"`
}
