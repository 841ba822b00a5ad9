package tool

import (
	"context"

	"reins/internal/core/run"
	"reins/internal/host/workspace"
)

var attachFile = toolSpec("attach_file", "Send a file or an image from the workspace to the chat, with your reply.",
	required("path", "string", ""))

type pathInput struct {
	Path string `json:"path"`
}

// Attach returns the tool that adds a file to the run's reply. Policy sees a read.
func Attach(open func() (Folder, error)) Tool {
	return newTool(attachFile, false, func(in pathInput) (Plan, error) {
		plan, err := fileTools{open: open}.planOnPath(in.Path, run.ActionReadFile, "send to the chat", "", func(_ context.Context, w Folder, p workspace.Path) (string, error) {
			data, err := w.Read(p)
			return string(data), err
		})
		plan.Attach = true
		return plan, err
	})
}
