package coder

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"reins/internal/host/workspace"
	"reins/internal/wire/bridgeapi"
)

const (
	maxListedFiles = 200
	maxGuideBytes  = 16 << 10
)

// startBranch creates the branch and runs the setup command. It returns the model's first message:
// the project's files, guide and test command, and then the request.
func (w *worker) startBranch(ctx context.Context) (message string, err error) {
	w.branchStatus, err = w.bridge.git(ctx, "branch", bridgeapi.BranchRequest{})
	if err != nil {
		return "", err
	}
	if w.Setup != "" {
		if out, err := w.bridge.runProjectCommand(ctx, w.Setup, true); err != nil {
			return "", err
		} else if out.ExitCode != 0 || out.TimedOut {
			return "", fmt.Errorf("the set-up command exited with status %d", out.ExitCode)
		}
	}
	top, _, err := w.bridge.List(ctx, ".", false)
	if err != nil {
		return "", err
	}
	has := func(name string) bool {
		return slices.ContainsFunc(top, func(e workspace.Entry) bool { return string(e.Path) == name })
	}
	read := func(name string) string {
		if !has(name) {
			return ""
		}
		text, _ := w.bridge.ReadText(workspace.Path(name), "") // these files are optional
		return text.Content
	}

	var b strings.Builder
	if all, more, err := w.bridge.List(ctx, ".", true); err == nil && !more && len(all) <= maxListedFiles {
		top = slices.DeleteFunc(all, func(e workspace.Entry) bool { return e.IsDir })
	}
	b.WriteString("The repository has:\n")
	for _, e := range top[:min(len(top), maxListedFiles)] {
		if e.IsDir {
			e.Path += "/"
		}
		fmt.Fprintln(&b, e.Path)
	}
	for _, name := range []string{"AGENTS.md", "CLAUDE.md", "CONTRIBUTING.md"} {
		if guide := read(name); guide != "" {
			fmt.Fprintf(&b, "\nIts %s says:\n%s\n", name, workspace.Excerpt(guide, maxGuideBytes))
			break
		}
	}
	if w.Test == "" {
		w.Test = guessTest(has, read)
	}
	if w.Test != "" {
		fmt.Fprintf(&b, "\nIts tests are run with `%s`.\n", w.Test)
	}
	return b.String() + "\nThe request:\n" + w.job.Prompt.Text, nil
}

// guessTest returns the usual test command for a project with these files, or "".
func guessTest(has func(string) bool, read func(string) string) string {
	var node struct{ Scripts struct{ Test string } }
	hasNodeTests := func() bool {
		err := json.Unmarshal([]byte(read("package.json")), &node)
		return err == nil && node.Scripts.Test != "" && !strings.Contains(node.Scripts.Test, "no test specified")
	}
	switch {
	case has("go.mod"):
		return "go test -v ./..."
	case has("Cargo.toml"):
		return "cargo test"
	case hasNodeTests():
		return "npm test"
	case slices.ContainsFunc([]string{"pyproject.toml", "pytest.ini", "setup.py", "tox.ini"}, has):
		return "python3 -m pytest"
	case strings.Contains("\n"+read("Makefile"), "\ntest:"):
		return "make test"
	}
	return ""
}
