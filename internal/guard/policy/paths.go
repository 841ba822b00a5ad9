package policy

import (
	"path"
	"slices"
	"strings"

	"reins/internal/core/run"
)

// IsFileRule reports whether a rule restricts reading or writing files, whatever the tool.
func IsFileRule(rule run.Rule) bool {
	return (rule.Action == run.ActionReadFile || rule.Action == run.ActionApplyPatch) && rule.Effect != run.Allow && rule.Tool == ""
}

// EvaluatePath returns the verdict on a file of the restricting rules that name a path. It ignores
// defaults, and allows a file that no such rule matches.
func EvaluatePath(p run.Policy, r Request) Verdict {
	return evaluator{p, r}.decide(Verdict{Effect: run.Allow}, func(rule run.Rule) matchLevel {
		if rule.Action != r.Action || rule.Path == "" || !IsFileRule(rule) {
			return noMatch
		}
		return pathMatchLevel(rule.Path, r.Path)
	})
}

// PathFilter quickly rules out most of the paths that some patterns cannot match, so that a large tree
// need not be matched in full.
type PathFilter []string

// With returns a filter that also passes every path that a pattern might match.
func (f PathFilter) With(pattern string) PathFilter {
	longest := ""
	literal, _, _ := strings.Cut(fold(pattern), "[")
	for piece := range strings.FieldsFuncSeq(literal, func(r rune) bool { return strings.ContainsRune(`*?/\`, r) }) {
		if len(piece) > len(longest) {
			longest = piece
		}
	}
	return append(f, longest)
}

// Passes returns false only if no pattern matches a path.
func (f PathFilter) Passes(file string) bool {
	if len(f) == 0 || !isASCII(file) {
		return len(f) > 0
	}
	file = strings.ToLower(file)
	return slices.ContainsFunc(f, func(piece string) bool { return strings.Contains(file, piece) })
}

// MayAllowBeneath reports whether an allow rule for an action might match something inside a folder.
func MayAllowBeneath(p run.Policy, action run.Action, dir string) bool {
	return slices.ContainsFunc(p.Rules, func(rule run.Rule) bool {
		return rule.Action == action && rule.Effect == run.Allow && MayMatchBeneath(rule.Path, dir)
	})
}

// MayMatchBeneath reports whether a pattern might match something inside a folder.
func MayMatchBeneath(pattern, dir string) bool {
	parts := strings.Split(pattern, "/")
	for i, name := range strings.Split(dir, "/") {
		if i == len(parts) || parts[i] == "**" {
			return i < len(parts)
		} else if ok, _ := path.Match(parts[i], name); !ok {
			return false
		}
	}
	return true
}

// Redirect is a file that a shell line reads or writes with < or >.
type Redirect struct {
	Action run.Action
	File   string
}

// Redirects returns a line's redirects whose files are known from its text.
func Redirects(line string) (known []Redirect) {
	l := parseLine(line)
	for _, r := range l.redirects {
		if r.file.known && !l.changesDir {
			known = append(known, Redirect{r.action, r.file.text})
		}
	}
	return known
}
