package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"path"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"reins/internal/core/run"
)

// The limits of one page of changes.
const (
	defaultPage   = 50
	maxPage       = 500
	maxDiffedFile = 1 << 20
	maxDiffBytes  = 64 << 10
	maxPageBytes  = 512 << 10
)

// row is an entry in a list of changes.
type row struct {
	Change
	of change
}

// rows lists changes. Unless all is set, one row stands for the bookkeeping of each .git folder, where a
// single commit changes many files.
func rows(changes []change, all bool) (list []row) {
	gitKinds := map[string]run.ChangeKind{}
	for _, c := range changes {
		if path.Base(string(c.Rel)) == ".git" {
			gitKinds[c.label()+"/"] = c.public().Kind
		}
	}
	gitRows := map[string]int{}
	for _, c := range listed(changes) {
		dir := c.gitFolder()
		if i, ok := gitRows[dir]; ok {
			list[i].Files++
		} else if dir != "" && !all {
			gitRows[dir] = len(list)
			list = append(list, row{Change: Change{Path: dir, Kind: cmp.Or(gitKinds[dir], run.ChangeChanged), Files: 1}})
		} else {
			list = append(list, row{c.public(), c})
		}
	}
	return list
}

// Changes returns one page of the changes under an id, each with its diff. redact is given each whole file
// before it is compared, so that a secret of several lines is found even if a diff shows part of it.
func (s *Store) Changes(ctx context.Context, id string, q run.ChangesQuery, redact func(string) string) (run.Changes, error) {
	s.using.RLock()
	defer s.using.RUnlock()
	changes, err := s.readChanges(id)
	if err != nil {
		return run.Changes{}, err
	}
	if !q.All {
		changes = withoutProgramRecords(id, changes)
	}
	list := rows(changes, q.All)
	page := run.Changes{Changes: []Change{}, Total: len(list)}
	if q.Limit <= 0 {
		q.Limit = defaultPage
	}
	size := 0
	for i := max(q.Offset, 0); i < len(list); i++ {
		if len(page.Changes) >= min(q.Limit, maxPage) || size > maxPageBytes {
			page.Next = strconv.Itoa(i)
			break
		}
		if err := ctx.Err(); err != nil {
			return run.Changes{}, err
		}
		row := list[i].Change
		if row.Files == 0 {
			row.Diff = s.diff(list[i].of, redact)
		}
		row.Path = redact(row.Path)
		size += len(row.Path) + len(row.Diff)
		page.Changes = append(page.Changes, row)
	}
	return page, nil
}

// diff returns a unified diff, or a line that says why there is none.
func (s *Store) diff(c change, redact func(string) string) string {
	var modes string
	if c.Before.Type == c.After.Type && c.Before.Mode != c.After.Mode && c.Before.Type != symlink {
		modes = fmt.Sprintf("old mode %04o\nnew mode %04o\n", c.Before.Mode, c.After.Mode)
	}
	if c.Before.Hash == c.After.Hash && c.Before.Hash != (digest{}) {
		return modes
	}
	var texts [2]string
	name := redact(strings.TrimPrefix(c.label(), "/"))
	names := [2]string{"a/" + name, "b/" + name}
	for i, side := range []state{c.Before, c.After} {
		text, problem := s.text(side)
		if problem != "" {
			return modes + problem + "\n"
		}
		texts[i] = redact(text)
		if side.Type == absent {
			names[i] = "/dev/null"
		}
	}
	diff := udiff.Unified(names[0], names[1], texts[0], texts[1])
	if diff == "" && c.Before.Type == regular && c.After.Type == regular {
		diff = "Only a secret changed.\n"
	}
	if len(diff) > maxDiffBytes {
		diff = diff[:strings.LastIndexByte(diff[:maxDiffBytes], '\n')+1] + "The rest of this diff is left out.\n"
	}
	return modes + diff
}

// text returns what a diff shows of a state, or else why it shows nothing.
func (s *Store) text(of state) (text, problem string) {
	switch {
	case !of.isRestorable():
		return "", "Not covered by the snapshot: " + string(of.Gap.reason()) + "."
	case of.Type == symlink:
		return "link to " + strconv.Quote(string(of.Target)) + "\n", ""
	case of.Type != regular:
		return "", ""
	case of.Size > maxDiffedFile:
		return "", fmt.Sprintf("Too large for a diff: %d bytes.", of.Size)
	}
	content, err := s.readObject(of.Hash)
	if err != nil {
		return "", "The snapshot of this file is missing or damaged."
	}
	if bytes.IndexByte(content, 0) >= 0 || !utf8.Valid(content) {
		return "", "Binary file."
	}
	return string(content), ""
}
