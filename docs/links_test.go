package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"reins/internal/testkit/expect"
)

var (
	code    = regexp.MustCompile("(?s)```.*?```")
	link    = regexp.MustCompile(`\]\(([^):]+)\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	dropped = regexp.MustCompile(`[^\w -]`)
)

func read(t *testing.T, file string) string {
	text, err := os.ReadFile(file)
	expect.OK(t, err)
	return code.ReplaceAllString(string(text), "")
}

func TestEveryLinkLeadsSomewhereAndEveryPageIsLinked(t *testing.T) {
	var pages []string
	for _, pattern := range []string{"../*.md", "*.md", "*/*.md"} {
		some, _ := filepath.Glob(pattern)
		pages = append(pages, some...)
	}
	linked := map[string]bool{"../README.md": true}
	for _, page := range pages {
		for _, match := range link.FindAllStringSubmatch(read(t, page), -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			target := page
			if file != "" {
				target = strings.TrimPrefix(filepath.Join(filepath.Dir(page), file), "../docs/")
				linked[target] = true
			}
			_, err := os.Stat(target)
			found := err == nil && anchor == ""
			if err == nil && !found {
				for _, h := range heading.FindAllStringSubmatch(read(t, target), -1) {
					found = found || anchor == strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-")
				}
			}
			if !found {
				t.Errorf("%s: %s leads nowhere", page, match[1])
			}
		}
	}
	for _, page := range pages {
		if !linked[page] {
			t.Errorf("nothing leads to %s", page)
		}
	}
}
