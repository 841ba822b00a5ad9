package sandbox

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
)

// MaxProtectedPaths is the most entries that Profile.Masked and Profile.ReadOnly may have together.
const MaxProtectedPaths = 5000

// protectedPaths are a profile's Masked and ReadOnly paths, free of links and sorted.
type protectedPaths struct {
	Masked, ReadOnly []string
	// Pinned are the folders and links that lead to them, and that the child could otherwise rename
	// or remove. The next child's lists would then miss the paths.
	Pinned []string
}

// protectedPaths resolves Masked and ReadOnly. It leaves out a path that is gone, or that no grant
// reaches.
func (p Profile) protectedPaths(grants []grant) (protectedPaths, error) {
	var granted, writable []string
	for _, g := range grants {
		granted = append(granted, g.Path)
		if g.Write {
			writable = append(writable, g.Path)
		}
	}
	pinned := map[string]bool{}
	pin := func(path string) {
		for ; path != "/" && !pinned[path] && isWithinAny(filepath.Dir(path), writable); path = filepath.Dir(path) {
			pinned[path] = true
		}
	}
	protect := func(names, within []string) (paths []string) {
		for _, r := range resolveAll(names) {
			for _, l := range r.Links {
				pin(l.Path)
			}
			if !exists(r.Path) {
				continue
			}
			if isWithinAny(r.Path, within) {
				paths = append(paths, r.Path)
				pin(filepath.Dir(r.Path))
			} else {
				paths = append(paths, pathsWithin(r.Path, within)...)
			}
		}
		return outermost(paths)
	}
	masked := protect(p.Masked, granted)
	readOnly := protect(p.ReadOnly, writable)
	for _, path := range writable {
		if isWithinAny(path, masked) {
			return protectedPaths{}, fmt.Errorf("the agent works in %s, which a path rule keeps from it: narrow the rule, or remove the link that leads there", path)
		}
	}
	return protectedPaths{masked, readOnly, slices.Sorted(maps.Keys(pinned))}, nil
}

// makeGitAcceptMasks makes git compare only a file's size and time with its index. A mask has those
// of the file that it covers, so git takes the file as unchanged and does not try to read it. If
// git must read one, as when it is untracked, `git add` reports that and still adds the other files.
func makeGitAcceptMasks(env map[string]string) {
	count, _ := strconv.Atoi(env["GIT_CONFIG_COUNT"])
	for _, setting := range [][2]string{{"core.checkStat", "minimal"}, {"core.trustCtime", "false"}, {"add.ignoreErrors", "true"}} {
		env["GIT_CONFIG_KEY_"+strconv.Itoa(count)] = setting[0]
		env["GIT_CONFIG_VALUE_"+strconv.Itoa(count)] = setting[1]
		count++
	}
	env["GIT_CONFIG_COUNT"] = strconv.Itoa(count)
}
