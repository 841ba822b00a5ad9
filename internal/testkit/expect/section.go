package expect

import (
	"os"
	"strings"
	"testing"
)

// Section fails the test unless a Markdown file has exactly text under a second-level
// heading. With REINS_UPDATE set, it puts the text there instead.
func Section(t testing.TB, file, heading, text string) {
	t.Helper()
	page, err := os.ReadFile(file)
	OK(t, err)
	heading = "\n## " + heading + "\n\n"
	before, rest, found := strings.Cut(string(page), heading)
	if !found {
		t.Fatalf("%s has no heading %q", file, heading)
	}
	after := ""
	if i := strings.Index(rest, "\n## "); i >= 0 {
		after = rest[i:]
	}
	switch want := before + heading + text + after; {
	case want == string(page):
	case os.Getenv("REINS_UPDATE") != "":
		OK(t, os.WriteFile(file, []byte(want), 0o600))
	default:
		t.Errorf("%s is out of date: run this test with REINS_UPDATE=1", file)
	}
}

// Row is a row of a Markdown table.
func Row(cells ...string) string {
	for i, cell := range cells {
		cells[i] = strings.ReplaceAll(cell, "|", `\|`)
	}
	return "| " + strings.Join(cells, " | ") + " |\n"
}
