package bridge

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"reins/internal/core/run"
	"reins/internal/host/workspace"
	"reins/internal/wire/bridgeapi"
)

const deleteTool = "delete_file"

// writeResult sends the answer of a workspace route, or gives its error a code that the agent may
// see.
func (c *call) answer(a bridgeapi.WorkspaceAnswer, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return run.Errorf(run.CodeNotFound, "%v", err)
	case run.CodeOf(err) == run.CodeInternal:
		return run.Errorf(run.CodeInvalid, "%v", err)
	case err != nil:
		return err
	}
	a.OK = true
	return c.json(a)
}

// fileOperation does a route's work on a resolved path.
type fileOperation func(workspace.Workspace, workspace.Path) (bridgeapi.WorkspaceAnswer, error)

// withPath resolves name in the workspace and, if policy permits the action there, calls do and sends its answer.
func (c *call) at(name string, action run.Action, tool, detail string, do fileOperation) error {
	c.tree.RLock()
	defer c.tree.RUnlock()
	resolve := workspace.Workspace.Resolve
	if tool == deleteTool {
		resolve = workspace.Workspace.ResolveEntry
	}
	w, p, err := c.bridge.Roots.Reach(c.agent(), name, resolve, func(p workspace.Path) error {
		summary := strings.TrimSpace(tool + " " + string(p) + "\n\n" + detail)
		return c.task.Guard.Permit(c.ctx, run.NewID(), run.Intent{Action: action, Tool: tool, Path: string(p), Summary: summary})
	})
	if err != nil {
		return err
	}
	return c.answer(do(w, p))
}

func (c *call) query(name string) string { return c.r.URL.Query().Get(name) }

func (c *call) readFile() error {
	return c.at(c.query("path"), run.ActionReadFile, "read_file", "", func(w workspace.Workspace, p workspace.Path) (bridgeapi.WorkspaceAnswer, error) {
		text, err := w.ReadText(p)
		return bridgeapi.WorkspaceAnswer{Content: &text}, err
	})
}

func (c *call) listFiles() error {
	return c.at(c.query("path"), run.ActionReadFile, "list_files", "", func(w workspace.Workspace, p workspace.Path) (bridgeapi.WorkspaceAnswer, error) {
		entries, more, err := w.List(c.ctx, p, c.query("recursive") == "true")
		return bridgeapi.WorkspaceAnswer{Entries: append([]workspace.Entry{}, entries...), More: more}, err
	})
}

func (c *call) search() error {
	const tool = "search_files"
	pattern := c.query("pattern")
	return c.at(c.query("path"), run.ActionReadFile, tool, pattern, func(w workspace.Workspace, p workspace.Path) (bridgeapi.WorkspaceAnswer, error) {
		folder := run.Intent{Action: run.ActionReadFile, Tool: tool, Path: string(p)}
		readable := func(file workspace.Path) bool { return c.task.Guard.Covers(folder, string(file)) }
		matches, more, err := w.Search(c.ctx, p, workspace.Query{Pattern: pattern, Glob: c.query("glob"), Readable: readable})
		return bridgeapi.WorkspaceAnswer{Matches: append([]workspace.Match{}, matches...), More: more}, err
	})
}

func (c *call) writeFile() error {
	var req bridgeapi.WorkspaceRequest
	if err := run.Decode(c.body, &req); err != nil {
		return err
	} else if req.Path == "" || req.Content == nil {
		return run.Errorf(run.CodeInvalid, "path and content are required")
	}
	return c.at(req.Path, run.ActionApplyPatch, "write_file", *req.Content, func(w workspace.Workspace, p workspace.Path) (bridgeapi.WorkspaceAnswer, error) {
		return bridgeapi.WorkspaceAnswer{Written: new(len(*req.Content))}, w.Write(p, []byte(*req.Content))
	})
}

func (c *call) deleteFile() error {
	var req bridgeapi.WorkspaceRequest
	if err := run.Decode(c.body, &req); err != nil {
		return err
	} else if req.Path == "" {
		return run.Errorf(run.CodeInvalid, "path is required")
	}
	return c.at(req.Path, run.ActionApplyPatch, deleteTool, "", func(w workspace.Workspace, p workspace.Path) (bridgeapi.WorkspaceAnswer, error) {
		return bridgeapi.WorkspaceAnswer{}, w.Delete(p)
	})
}

func (c *call) runCommand() error {
	var req bridgeapi.WorkspaceRequest
	if err := run.Decode(c.body, &req); err != nil {
		return err
	}
	c.tree.RLock()
	defer c.tree.RUnlock()
	shell := c.bridge.Roots.Shell(c.agent())
	if err := shell.Check(req.Command); err != nil {
		return run.Errorf(run.CodeInvalid, "%v", err)
	}
	intent := run.Intent{Action: run.ActionRunShell, Tool: "run_command", Command: req.Command, Summary: req.Command, Root: shell.Profile.Workspace}
	if err := c.task.Guard.Permit(c.ctx, run.NewID(), intent); err != nil {
		return err
	}
	out, err := shell.Run(c.ctx, req.Command, time.Duration(min(req.Timeout, 1<<20))*time.Second)
	if req.Vital && err == nil && (out.ExitCode != 0 || out.TimedOut) {
		c.noteFailure(req.Command, out)
	}
	return c.answer(bridgeapi.WorkspaceAnswer{Output: &out.Text, ExitCode: &out.ExitCode, TimedOut: out.TimedOut, More: out.Cut}, err)
}

// recordCommandFailure records a required command's failure, with the start and end of its output,
// as the reason why the job ended.
func (c *call) noteFailure(line string, out workspace.Output) {
	how := fmt.Sprint("exited with status ", out.ExitCode)
	if out.TimedOut {
		how = "ran out of time"
	}
	// Screen both texts before shortening them, because the leak check cannot recognise a truncated
	// credential.
	line, lineErr := c.task.Guard.Screen(c.ctx, line)
	text, textErr := c.task.Guard.Screen(c.ctx, out.Text)
	if lineErr != nil || textErr != nil {
		c.refuse(run.Errorf(run.CodeAgentFailed, "a command %s", how))
		return
	}
	said := workspace.HeadTailBuffer{Limit: 1024}
	_, _ = said.Write([]byte(strings.Join(strings.Fields(text), " ")))
	c.refuse(run.Errorf(run.CodeAgentFailed, "%s", strings.TrimSuffix(fmt.Sprintf("`%s` %s: %s", run.Clip(line, 200), how, &said), ": ")))
}
