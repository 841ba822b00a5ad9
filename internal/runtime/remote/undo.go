package remote

import (
	"context"
	"slices"
	"time"

	"reins/internal/core/run"
	"reins/internal/wire/link"
)

// filesTimeout is how long a runner may take to list or undo a run's changes.
const filesTimeout = 5 * time.Minute

// Changes asks a run's runner for a page of what was changed under an id.
func (f *Fleet) Changes(ctx context.Context, r run.Run, id string, q run.ChangesQuery) (run.Changes, error) {
	answer, err := f.askAboutFiles(ctx, r, link.TypeChanges, link.ChangesRequest{ID: id, ChangesQuery: q})
	return answer.Changes, err
}

// Undo asks a run's runner to put back what was changed.
func (f *Fleet) Undo(ctx context.Context, r run.Run, req run.UndoRequest) (run.Undone, error) {
	answer, err := f.askAboutFiles(ctx, r, link.TypeUndo, req)
	undone := answer.Undone
	undone.ID = run.OneLine(undone.ID, run.MaxKeyBytes+32)
	undone.Notes = undone.Notes[:min(len(undone.Notes), 20)]
	for i, note := range undone.Notes {
		undone.Notes[i] = run.OneLine(note, maxMessageBytes)
	}
	return undone, err
}

// maxMessageBytes bounds a runner's note or error, which may name twenty files.
const maxMessageBytes = 10 << 10

// runnerCodes are the errors that a runner may answer with. Any other could pass for the gateway's own.
var runnerCodes = []run.Code{run.CodeConflict, run.CodeNotFound, run.CodeDamaged}

func (f *Fleet) askAboutFiles(ctx context.Context, r run.Run, kind link.Type, payload any) (answer link.FilesAnswer, err error) {
	c, _ := f.find(r.Runner)
	if c == nil {
		return answer, run.Errorf(run.CodeConflict, "runner %s has this run's snapshots, and is not connected: start `reins runners connect` there", r.Runner)
	}
	if !c.supports(link.CapUndo) {
		return answer, run.Errorf(run.CodeConflict, "runner %s keeps no snapshots: update it", r.Runner)
	}
	request := link.NewForRun(r, kind, payload)
	answered := make(chan link.Frame, 1)
	c.fileRequests.Store(request.MsgID, answered)
	defer c.fileRequests.Delete(request.MsgID)
	c.Send(request)
	ctx, cancel := context.WithTimeout(ctx, filesTimeout)
	defer cancel()
	select {
	case <-ctx.Done():
	case <-c.ended:
	case frame := <-answered:
		if run.Decode(frame.Payload, &answer) != nil {
			return link.FilesAnswer{}, run.Errorf(run.CodeConflict, "the answer of runner %s cannot be read: update it", r.Runner)
		}
		if e := answer.Error; e != nil {
			if !slices.Contains(runnerCodes, e.Code) {
				e.Code = run.CodeConflict
			}
			return answer, run.Errorf(e.Code, "on runner %s: %s", r.Runner, run.OneLine(e.Message, maxMessageBytes))
		}
		return answer, nil
	}
	return answer, run.Errorf(run.CodeConflict, "runner %s did not answer: try again, since repeating an undo is safe", r.Runner)
}

// handleFilesAnswer passes an answer to whoever waits for it on this connection.
func (c *conn) handleFilesAnswer(frame link.Frame) {
	if answered, ok := c.fileRequests.LoadAndDelete(frame.MsgID); ok {
		answered.(chan link.Frame) <- frame
	}
}
