package command

import (
	"strings"
	"testing"
)

func TestSummarizeStderr(t *testing.T) {
	word := strings.Repeat("é", causeBytes)
	for text, want := range map[string]string{
		"":                  "",
		"no\n such file\n":  "no such file",
		word:                word,
		"bad " + word:       "…" + word + " (before that: bad)",
		word + "\nit broke": "…it broke (before that: " + word + ")",
	} {
		if got := summarizeStderr(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	const kind = "PRIVATE KEY-----\n"
	key := "-----BEGIN " + kind + strings.Repeat(strings.Repeat("Ab3d", 16)+"\n", 20) + "-----END " + kind
	if got := summarizeStderr(key); strings.Contains(got, "Ab3d") {
		t.Errorf("a key is parted from what marks it: %s", got)
	}
}
