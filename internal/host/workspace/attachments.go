package workspace

import (
	"context"
	"fmt"
	"path"

	"reins/internal/core/run"
)

// AttachmentPath returns the path in the workspace at which an attachment is saved.
func AttachmentPath(f run.FileInfo) string {
	return path.Join("attachments", run.Tail(f.ID, 8), f.Name)
}

// SaveAttachments writes the given files of a task into its agent's workspace. It returns one line
// per file, for the caller to append to the message.
func (r Roots) SaveAttachments(ctx context.Context, task run.Task, files []run.FileInfo) (lines string, err error) {
	for _, f := range files {
		data, err := task.File(ctx, f.ID)
		if err != nil {
			return "", err
		}
		w, err := r.Open(task.Agent)
		var at Path
		if err == nil {
			at, err = w.Resolve(AttachmentPath(f))
		}
		if err == nil {
			err = w.Write(at, data)
		}
		if err != nil {
			return "", run.Errorf(run.CodeAgentUnavailable, "attachment %q could not be put in the workspace: %v", f.Name, err)
		}
		lines += fmt.Sprintf("\n[Attached: %s (%s, %d bytes)]", at, f.MIME, f.Size)
	}
	return lines, nil
}
