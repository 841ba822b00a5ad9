// Package workspace is the folder that an agent works in. No path given to it
// can leave that folder, by "..", by being absolute or by a symbolic link.
package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const maxLinks = 40

// Workspace is the absolute path of an agent's folder, which is made on first use.
type Workspace string

// Path is a place in a workspace with every link followed: slash-separated,
// relative, and "." for the folder itself. Policy judges this form.
type Path string

// Resolve finds where a name leads. It need not exist yet.
func (w Workspace) Resolve(name string) (Path, error) {
	if len(name) > 4096 || strings.ContainsRune(name, 0) {
		return "", errors.New("that is not a usable path")
	}
	root, err := followLinks(string(w))
	if err != nil {
		return "", err
	}
	full := name
	if !filepath.IsAbs(name) {
		full = root + "/" + name
	}
	full, err = followLinks(full)
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	rel, err := filepath.Rel(root, full)
	if err != nil || !filepath.IsLocal(rel) {
		return "", fmt.Errorf("%s is outside the workspace: use a path inside it", name)
	}
	return Path(rel), nil
}

// ResolveEntry is Resolve, but a link at the end stands for itself.
func (w Workspace) ResolveEntry(name string) (Path, error) {
	dir, entry := filepath.Split(strings.TrimRight(name, "/"))
	if !filepath.IsLocal(entry) {
		return w.Resolve(name)
	}
	p, err := w.Resolve(dir)
	return Path(filepath.Join(string(p), entry)), err
}

// followLinks follows the links in an absolute path as the kernel would. Unlike
// filepath.EvalSymlinks it goes on past what does not exist, and follows a link
// to nothing, since a write would.
func followLinks(path string) (string, error) {
	done, links := "/", 0
	for todo := path; todo != ""; {
		var part string
		part, todo, _ = strings.Cut(todo, "/")
		next := filepath.Join(done, part)
		target, err := os.Readlink(next)
		if err != nil {
			done = next
			continue
		}
		links++
		if links > maxLinks {
			return "", errors.New("too many symbolic links")
		}
		todo = target + "/" + todo
		if filepath.IsAbs(target) {
			done = "/"
		}
	}
	return done, nil
}

// Make makes the folder if it is missing.
func (w Workspace) Make() error {
	if err := os.MkdirAll(string(w), 0o700); err != nil {
		return fmt.Errorf("the workspace could not be made: %w", err)
	}
	return nil
}

// withRoot calls do with the folder open, if the path still leads where it did
// when it was judged. A link that changes even later still cannot lead outside.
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
