// Package workspace reads, writes and searches the files in an agent's folder, and runs commands
// there. No path can leave that folder, whether through "..", an absolute path or a symbolic link.
package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"reins/internal/host/sandbox"
)

const maxNameBytes = 4096

// Workspace is the absolute path of an agent's folder, which is made on first use.
type Workspace string

// Path is a resolved path in a workspace: relative, slash-separated, free of symbolic links, and
// "." for the workspace itself. Policy rules are matched against this form.
type Path string

// Resolve returns the Path that a name leads to, or an error if that is outside the workspace. The
// file need not exist.
func (w Workspace) Resolve(name string) (Path, error) {
	if len(name) > maxNameBytes || strings.ContainsRune(name, 0) {
		return "", errors.New("that is not a usable path")
	}
	root, err := sandbox.FollowLinks(string(w))
	if err != nil {
		return "", err
	}
	full := name
	if !filepath.IsAbs(name) {
		full = root + "/" + name
	}
	full, err = sandbox.FollowLinks(full)
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	rel, err := filepath.Rel(root, full)
	if err != nil || !filepath.IsLocal(rel) {
		return "", fmt.Errorf("%s is outside the workspace: use a path inside it", name)
	}
	return Path(rel), nil
}

// Make creates the workspace if it is missing.
func (w Workspace) Make() error {
	if err := os.MkdirAll(string(w), 0o700); err != nil {
		return fmt.Errorf("the workspace could not be made: %w", err)
	}
	return nil
}

// withRoot calls do with the workspace opened as an os.Root. It fails if p has become a symbolic
// link since policy allowed it. If a link changes after that check, os.Root still keeps the access
// inside the workspace.
func (w Workspace) withRoot(p Path, do func(*os.Root) error) error {
	if err := w.Make(); err != nil {
		return err
	}
	if now, err := w.Resolve(string(p)); err != nil || now != p {
		return fmt.Errorf("%s has become a link to somewhere else: try again", p)
	}
	root, err := os.OpenRoot(string(w))
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	err = do(root)
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("%s: %w", p, e.Err)
	}
	return err
}
