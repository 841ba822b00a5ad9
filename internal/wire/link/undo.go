package link

import "reins/internal/core/run"

// CapUndo says that a runner answers TypeChanges and TypeUndo.
const CapUndo Capability = "undo"

// The gateway sends TypeChanges with a ChangesRequest, and TypeUndo with a run.UndoRequest. The runner
// answers each once, with TypeFilesAnswer and the same MsgID. None of them is sent again on a new
// connection.
const (
	TypeChanges     Type = "files.changes"
	TypeUndo        Type = "files.undo"
	TypeFilesAnswer Type = "files.answer"
)

// ChangesRequest asks for a page of what was changed under an id.
type ChangesRequest struct {
	ID string `json:"id"`
	run.ChangesQuery
}

// FilesAnswer answers a request about a run's files. An undo that stopped part of the way has both Undone
// and Error.
type FilesAnswer struct {
	Changes run.Changes `json:"changes,omitzero"`
	Undone  run.Undone  `json:"undone,omitzero"`
	Error   *run.Error  `json:"error,omitempty"`
}
