// Package pattern validates short strings from outside, such as ids and names.
package pattern

import "regexp"

// Pattern is a regular expression with limits on length. The limits are checked separately, because a counted
// repeat such as {1,200} compiles to a large program, at every start of the binary.
type Pattern struct {
	re                 *regexp.Regexp
	minBytes, maxBytes int
}

// New returns a Pattern for the strings of minBytes to maxBytes that expr matches in full. It panics if expr is invalid.
func New(expr string, minBytes, maxBytes int) Pattern {
	return Pattern{regexp.MustCompile(`^(?:` + expr + `)$`), minBytes, maxBytes}
}

// Match reports whether s matches the pattern.
func (p Pattern) Match(s string) bool {
	return len(s) >= p.minBytes && len(s) <= p.maxBytes && p.re.MatchString(s)
}

// Filter returns s if it matches the pattern, and otherwise "".
func (p Pattern) Filter(s string) string {
	if p.Match(s) {
		return s
	}
	return ""
}
