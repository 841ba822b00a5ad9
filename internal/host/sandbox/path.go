package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxLinks is where Linux, too, takes a chain of links for a loop.
const maxLinks = 40

// resolvedPath is where a name leads, and by which symbolic links.
type resolvedPath struct {
	name  string
	Path  string // absolute and free of links
	Links []link
}

type link struct{ Path, Target string }

// resolve follows a name as the kernel would. What does not exist is taken as written.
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

// resolveAll passes over empty names.
func resolveAll(names []string) (routes []resolvedPath) {
	for _, name := range names {
		if name != "" {
			routes = append(routes, resolve(name))
		}
	}
	return routes
}

// isInAny reports whether r ends at or beneath one of the folders.
func (r resolvedPath) isInAny(folders []resolvedPath) bool {
	return slices.ContainsFunc(folders, func(f resolvedPath) bool { return isWithin(r.Path, f.Path) })
}

// linkIn finds a link of r that lies in one of the folders.
func (r resolvedPath) linkIn(folders []resolvedPath) (path string, ok bool) {
	for _, l := range r.Links {
		if (resolvedPath{Path: l.Path}).isInAny(folders) {
			return l.Path, true
		}
	}
	return "", false
}

// isWithin reports whether path is folder or lies beneath it. Both are clean.
func isWithin(path, folder string) bool {
	return path == folder || strings.HasPrefix(path, strings.TrimSuffix(folder, "/")+"/")
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
