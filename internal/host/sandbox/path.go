package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxLinks is the number of symbolic links after which Linux assumes a loop.
const maxLinks = 40

// resolvedPath is the path that a name leads to, with the symbolic links that were followed.
type resolvedPath struct {
	name  string
	Path  string // absolute and free of links
	Links []link
	loops bool // there were more than maxLinks, so Path still contains one
}

type link struct{ Path, Target string }

// FollowLinks returns the absolute path that a name leads to. Unlike filepath.EvalSymlinks, it accepts
// elements that do not exist, and follows a dangling link, as a write would.
func FollowLinks(name string) (string, error) {
	r := resolve(name)
	if r.loops {
		return "", errors.New("too many symbolic links")
	}
	return r.Path, nil
}

// resolve follows symbolic links as the kernel would. Elements that do not exist are kept as written.
func resolve(name string) resolvedPath {
	r := resolvedPath{name: name, Path: "/"}
	if !filepath.IsAbs(name) {
		dir, _ := os.Getwd()
		name = dir + "/" + name
	}
	for rest := strings.Split(name, "/"); len(rest) > 0; {
		next := filepath.Join(r.Path, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		if err != nil || len(r.Links) == maxLinks {
			r.Path = next
			r.loops = r.loops || err == nil
			continue
		}
		r.Links = append(r.Links, link{next, target})
		rest = append(strings.Split(target, "/"), rest...)
		if filepath.IsAbs(target) {
			r.Path = "/"
		}
	}
	return r
}

// resolveAll resolves each name that is not empty.
func resolveAll(names []string) (paths []resolvedPath) {
	for _, name := range names {
		if name != "" {
			paths = append(paths, resolve(name))
		}
	}
	return paths
}

// isInAny reports whether r ends at or beneath one of the folders.
func (r resolvedPath) isInAny(folders []resolvedPath) bool {
	return slices.ContainsFunc(folders, func(f resolvedPath) bool { return isWithin(r.Path, f.Path) })
}

// linkIn returns the first of r's symbolic links that is inside one of the folders.
func (r resolvedPath) linkIn(folders []resolvedPath) (path string, ok bool) {
	for _, l := range r.Links {
		if (resolvedPath{Path: l.Path}).isInAny(folders) {
			return l.Path, true
		}
	}
	return "", false
}

// isWithin reports whether path is folder or is beneath it. Both paths must be clean.
func isWithin(path, folder string) bool {
	rest, ok := strings.CutPrefix(path, folder)
	return ok && (rest == "" || rest[0] == '/' || folder == "/")
}

// isWithinAny reports whether path is one of the folders or is beneath one.
func isWithinAny(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return isWithin(path, folder) })
}

// relativeTo returns a path that is beneath folder, relative to that folder.
func relativeTo(folder, path string) string {
	return strings.TrimPrefix(path[len(folder):], "/")
}

// outermost returns the paths that are not beneath another of them, sorted.
func outermost(paths []string) (outer []string) {
	kept := map[string]bool{}
	for _, path := range slices.Sorted(slices.Values(paths)) {
		above := path
		for above != "/" && !kept[above] {
			above = filepath.Dir(above)
		}
		if !kept[above] {
			kept[path] = true
			outer = append(outer, path)
		}
	}
	return outer
}

func pathsOf(resolved []resolvedPath) (paths []string) {
	for _, r := range resolved {
		paths = append(paths, r.Path)
	}
	return paths
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
