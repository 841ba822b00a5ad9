package tool

import (
	"context"

	"reins/internal/core/run"
	"reins/internal/host/workspace"
)

var deleteFile = toolSpec("delete_file", "Delete a file, or an empty folder.", required("path", "string", ""))

// Delete returns the tool that removes a file. The path that remove is given has
// not been resolved.
func Delete(remove func(workspace.Path) error) Tool {
	return newTool(deleteFile, false, func(in pathInput) (Plan, error) {
		return Plan{
			Intent: run.Intent{Action: run.ActionApplyPatch, Path: in.Path, Summary: "delete " + in.Path},
			Do: func(context.Context) (string, error) {
				return "Deleted " + in.Path + ".", remove(workspace.Path(in.Path))
			},
		}, nil
	})
}
