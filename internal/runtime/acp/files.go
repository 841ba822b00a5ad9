package acp

import (
	"cmp"
	"context"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"reins/internal/core/run"
	"reins/internal/host/workspace"
)

// authorizePath returns the place that a name leads to, if the guard lets the agent at it.
func (t *turn) authorizePath(ctx context.Context, name string, action run.Action, tool, detail string) (workspace.Workspace, workspace.Path, error) {
	return t.roots.Reach(t.task.Agent, name, workspace.Workspace.Resolve, func(p workspace.Path) error {
		return t.authorize(ctx, run.Intent{Action: action, Tool: tool, Path: string(p), Summary: strings.TrimSpace(tool + " " + string(p) + "\n\n" + detail)})
	})
}

// ReadTextFile implements sdk.Client.
func (p *process) ReadTextFile(ctx context.Context, req sdk.ReadTextFileRequest) (sdk.ReadTextFileResponse, error) {
	return withTurn(ctx, p, req.SessionId, func(t *turn, ctx context.Context) (answer sdk.ReadTextFileResponse, _ error) {
		w, path, err := t.authorizePath(ctx, req.Path, run.ActionReadFile, "read_file", "")
		if err != nil {
			return answer, err
		}
		text, err := w.ReadText(path)
		var part strings.Builder
		n, first := int64(0), max(1, *cmp.Or(req.Line, new(int64(1))))
		for line := range strings.Lines(text) {
			n++
			if n >= first && (req.Limit == nil || n-first < *req.Limit) {
				part.WriteString(line)
			}
		}
		answer.Content = part.String()
		return answer, err
	})
}

// WriteTextFile implements sdk.Client.
func (p *process) WriteTextFile(ctx context.Context, req sdk.WriteTextFileRequest) (sdk.WriteTextFileResponse, error) {
	return withTurn(ctx, p, req.SessionId, func(t *turn, ctx context.Context) (none sdk.WriteTextFileResponse, _ error) {
		w, path, err := t.authorizePath(ctx, req.Path, run.ActionApplyPatch, "write_file", req.Content)
		if err != nil {
			return none, err
		}
		return none, w.Write(path, []byte(req.Content))
	})
}
