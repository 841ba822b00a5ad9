package config_test

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"reins/internal/app/config"
	"reins/internal/testkit/expect"
)

// keysOf collects the dotted keys that take a value, with * in place of a name that the user
// chooses.
func keysOf(t reflect.Type, at string, into map[string]bool) {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice:
		keysOf(t.Elem(), at, into)
	case reflect.Map:
		keysOf(t.Elem(), at+".*", into)
	case reflect.Struct:
		for _, field := range reflect.VisibleFields(t) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
				keysOf(field.Type, strings.TrimPrefix(at+"."+name, "."), into)
			}
		}
	default:
		into[at] = true
	}
}

func page(t *testing.T, name string) string {
	text, err := os.ReadFile("../../../docs/" + name)
	expect.OK(t, err)
	return string(text)
}

// documented maps each key in the first column of the manual's tables to the text of its row and of
// the pages that the row links to. A key that begins with a dot is a sibling of the key before it.
func documented(t *testing.T) map[string]string {
	_, reference, _ := strings.Cut(page(t, "configuration.md"), "\n## The gateway\n")
	quoted := regexp.MustCompile("`([^`]+)`")
	name := regexp.MustCompile(`<\w+>`)
	link := regexp.MustCompile(`\]\(([\w/-]+\.md)`)
	keys := map[string]string{}
	section := ""
	last := ""
	for line := range strings.Lines(name.ReplaceAllString(reference, "*")) {
		if strings.HasPrefix(line, "## `") {
			section = quoted.FindStringSubmatch(line)[1] + "."
		} else if !strings.HasPrefix(line, "| `") {
			continue
		}
		first, description, isRow := strings.Cut(line[1:], "|")
		for _, match := range link.FindAllStringSubmatch(description, -1) {
			description += page(t, match[1])
		}
		for _, match := range quoted.FindAllStringSubmatch(first, -1) {
			if strings.HasPrefix(match[1], ".") {
				last = last[:strings.LastIndex(last, ".")] + match[1]
			} else {
				last = section + match[1]
			}
			if isRow {
				keys[last] = description
			}
		}
	}
	return keys
}

func TestTheManualHasEveryKeyAndNoOther(t *testing.T) {
	keys := map[string]bool{}
	written := documented(t)
	used := map[string]bool{}
	keysOf(reflect.TypeFor[config.Config](), "", keys)
	for key := range keys {
		row := key
		below := []string{}
		for written[row] == "" && row != "" {
			i := strings.LastIndex(row, ".")
			row, below = row[:max(i, 0)], append(below, row[i+1:])
		}
		used[row] = true
		for _, name := range below {
			// The name must appear as code: in backticks, or as a key in an example.
			if name != "*" && !regexp.MustCompile("[`.]"+name+"[`:.]|[ {]"+name+":[ \n]").MatchString(written[row]) {
				t.Errorf("docs/configuration.md lacks %s, and so do the pages that it leads to", key)
			}
		}
	}
	for key := range written {
		if !used[key] {
			t.Errorf("docs/configuration.md has %s, which is no key", key)
		}
	}
}
