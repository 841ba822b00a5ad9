package workspace

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"reins/internal/base/plaintext"
)

// Limits on one listing or search. A call that reaches a limit returns more = true.
const (
	maxEntries = 1000
	maxMatches = 200
	maxVisited = 100_000
)

// Entry is a file or a folder.
type Entry struct {
	Path  Path  `json:"path"`
	IsDir bool  `json:"is_dir"`
	Size  int64 `json:"size"`
}

// List returns a folder's entries, sorted by name.
func (w Workspace) List(ctx context.Context, dir Path, recursive bool) (entries []Entry, more bool, err error) {
	more, err = w.walk(ctx, dir, recursive, func(_ *os.Root, p Path, d fs.DirEntry) bool {
		if len(entries) == maxEntries {
			return false
		}
		e := Entry{Path: p, IsDir: d.IsDir()}
		if info, err := d.Info(); err == nil && !e.IsDir {
			e.Size = info.Size()
		}
		entries = append(entries, e)
		return true
	})
	return entries, more, err
}

// RecentFiles returns the regular files at or below dir that wanted accepts, most recently modified
// first.
func (w Workspace) RecentFiles(ctx context.Context, dir Path, wanted func(Path) bool) (files []Path, more bool, err error) {
	changed := map[Path]time.Time{}
	more, err = w.walk(ctx, dir, true, func(_ *os.Root, p Path, d fs.DirEntry) bool {
		if d.Type().IsRegular() && wanted(p) {
			if info, err := d.Info(); err == nil {
				files = append(files, p)
				changed[p] = info.ModTime()
			}
		}
		return true
	})
	slices.SortFunc(files, func(a, b Path) int { return cmp.Or(changed[b].Compare(changed[a]), cmp.Compare(b, a)) })
	return files, more, err
}

// Query is a search for lines.
type Query struct {
	Pattern string // a regular expression
	Glob    string // if set, only files with such a name
	// Readable reports whether a file may be searched.
	Readable func(Path) bool
}

// Match is a line that a search found.
type Match struct {
	Path Path   `json:"path"`
	Line int    `json:"line"`
	Text string `json:"text"`
}

// Search looks through the text files at or below a path, whatever their encoding.
func (w Workspace) Search(ctx context.Context, dir Path, q Query) (matches []Match, more bool, err error) {
	pattern, err := regexp.Compile(q.Pattern)
	if err != nil {
		return nil, false, fmt.Errorf("the pattern is not a regular expression: %w", err)
	}
	glob := strings.TrimPrefix(q.Glob, "**/")
	if _, err := path.Match(glob, ""); err != nil {
		return nil, false, fmt.Errorf("%q is not a file name pattern: write one like *.go", q.Glob)
	}
	more, err = w.walk(ctx, dir, true, func(root *os.Root, p Path, d fs.DirEntry) bool {
		if named, _ := path.Match(glob, d.Name()); !d.Type().IsRegular() || glob != "" && !named || !q.Readable(p) {
			return true
		}
		data, err := read(root, p)
		if err != nil {
			return true
		}
		text, err := plaintext.Parse(data, "", "")
		if err != nil {
			return true
		}
		n := 0
		for line := range strings.Lines(text.WithLineFeeds()) {
			line = strings.TrimRight(line, "\r\n")
			n++
			if !pattern.MatchString(line) {
				continue
			}
			if len(matches) == maxMatches {
				return false
			}
			matches = append(matches, Match{Path: p, Line: n, Text: strings.Clone(Excerpt(line, 2000))})
		}
		return true
	})
	return matches, more, err
}

// walk visits the entries below start until visit returns false. It does not follow symbolic links,
// and skips .git and node_modules unless start is inside them.
func (w Workspace) walk(ctx context.Context, start Path, recursive bool, visit func(*os.Root, Path, fs.DirEntry) bool) (truncated bool, err error) {
	err = w.withRoot(start, func(root *os.Root) error {
		visited := 0
		return fs.WalkDir(root.FS(), string(start), func(name string, d fs.DirEntry, err error) error {
			switch {
			case ctx.Err() != nil:
				return context.Cause(ctx)
			case Path(name) == start && (err != nil || d.IsDir()):
				return err
			case err != nil:
				return fs.SkipDir
			}
			visited++
			if visited > maxVisited || !visit(root, Path(name), d) {
				truncated = true
				return fs.SkipAll
			}
			if d.IsDir() && (!recursive || d.Name() == ".git" || d.Name() == "node_modules") {
				return fs.SkipDir
			}
			return nil
		})
	})
	return truncated, err
}
