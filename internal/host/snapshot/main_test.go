package snapshot

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"reins/internal/core/run"
)

// fixture is a store and a workspace.
type fixture struct {
	testing.TB
	*Store
	root Root
}

func newFixture(t testing.TB, opts Options, setup string) *fixture {
	opts.Dir = filepath.Join(t.TempDir(), "snapshots")
	f := &fixture{TB: t, Store: New(opts), root: Root{Path: filepath.Join(t.TempDir(), "work")}}
	f.must(os.Mkdir(f.root.Path, 0o755))
	t.Cleanup(func() { _ = exec.Command("chmod", "-R", "u+rwx", f.root.Path).Run() })
	f.sh(setup)
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) same(what string, got, want any) {
	f.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		f.Fatalf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func (f *fixture) sh(script string) string {
	f.Helper()
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir = f.root.Path
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.Fatalf("%s: %v: %s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (f *fixture) start(id string) *Step {
	f.Helper()
	st, err := f.Begin(f.Context(), id, []Root{f.root})
	f.must(err)
	return st
}

// step runs a script as one step, and returns its changes.
func (f *fixture) step(id, script string) string {
	f.Helper()
	st := f.start(id)
	f.sh(script)
	result, err := st.End(f.Context(), nil)
	f.must(err)
	return describe(result.Changes)
}

func (f *fixture) page(id string, q run.ChangesQuery) run.Changes {
	f.Helper()
	page, err := f.Changes(f.Context(), id, q, func(text string) string { return text })
	f.must(err)
	return page
}

func (f *fixture) changes(id string) string {
	return describe(f.page(id, run.ChangesQuery{All: true}).Changes)
}

func (f *fixture) undo(id string, force bool) Undone {
	f.Helper()
	undone, err := f.Undo(f.Context(), id, force)
	f.must(err)
	return undone
}

// restart replaces the store with a new one on the same folder, as after a crash.
func (f *fixture) restart() { f.Store = New(f.opts) }

func describe(changes []Change) string {
	var parts []string
	for _, c := range changes {
		parts = append(parts, string(c.Kind)+" "+c.Path)
	}
	return strings.Join(parts, ", ")
}

// tree describes everything in the workspace.
func (f *fixture) tree() string {
	var b strings.Builder
	f.must(filepath.Walk(f.root.Path, func(path string, info fs.FileInfo, _ error) error {
		if info == nil {
			return nil
		}
		content, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			data, _ := os.ReadFile(path)
			content = string(data)
		}
		fmt.Fprintf(&b, "%q %v %q\n", strings.TrimPrefix(path, f.root.Path), info.Mode(), content)
		return nil
	}))
	return b.String()
}
