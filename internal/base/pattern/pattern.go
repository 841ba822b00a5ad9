// Package pattern validates short strings from outside, such as ids and names. It compiles each
// regular expression on first use, because the binary starts again for every sandboxed command.
package pattern

import (
	"regexp"
	"sync"
)

// Pattern is a regular expression with limits on length. The limits are checked separately, because
// a counted repeat such as {1,200} compiles to a large program.
type Pattern struct {
	re                 func() *regexp.Regexp
	minBytes, maxBytes int
}

// New returns a Pattern for the strings of minBytes to maxBytes that expr matches in full.
func New(expr string, minBytes, maxBytes int) Pattern {
	return Pattern{Lazy(`^(?:` + expr + `)$`), minBytes, maxBytes}
}

// Lazy is like regexp.MustCompile, but compiles expr when the result is first called.
func Lazy(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

// Match reports whether s matches the pattern.
func (p Pattern) Match(s string) bool {
	return len(s) >= p.minBytes && len(s) <= p.maxBytes && p.re().MatchString(s)
}

// Filter returns s if it matches the pattern, and otherwise "".
func (p Pattern) Filter(s string) string {
	if p.Match(s) {
		return s
	}
	return ""
}
