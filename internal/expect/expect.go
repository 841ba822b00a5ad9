// Package expect holds the assertions that tests share.
package expect

import (
	"strings"
	"testing"
)

// OK ends the test at the first error.
func OK(t testing.TB, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

// Equal fails the test unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// Contains fails the test unless text has every part.
func Contains[T ~string | ~[]byte](t testing.TB, text T, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(string(text), part) {
			t.Errorf("%q is not in %.3000q", part, text)
		}
	}
}

// Lacks fails the test if text has any of the parts.
func Lacks[T ~string | ~[]byte](t testing.TB, text T, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(string(text), part) {
			t.Errorf("%q is in %.3000q", part, text)
		}
	}
}
