// Package form has regular expressions that are compiled on first use. One with a
// count such as {1,256} takes hundreds of kilobytes, which every start of the
// binary would otherwise pay for, whether or not it came to be used.
package form

import (
	"regexp"
	"sync"
)

// Form is a regular expression.
type Form func() *regexp.Regexp

// Of returns the Form of an expression, which must be valid.
func Of(expression string) Form {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

// MatchString is that of regexp.Regexp.
func (f Form) MatchString(s string) bool { return f().MatchString(s) }

// FindString is that of regexp.Regexp.
func (f Form) FindString(s string) string { return f().FindString(s) }

// FindStringSubmatch is that of regexp.Regexp.
func (f Form) FindStringSubmatch(s string) []string { return f().FindStringSubmatch(s) }

func (f Form) String() string { return f().String() }
