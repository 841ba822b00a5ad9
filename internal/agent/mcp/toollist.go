package mcp

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"reins/internal/core/run"
	"reins/internal/host/workspace"
	"reins/internal/model"
)

const (
	// maxTools and maxToolBytes bound what all of an agent's servers add to a model's
	// request. With the agent's own tools, that stays under OpenAI's limit of 128.
	maxTools     = 100
	maxToolBytes = 256 << 10
	maxNameBytes = 64
)

// serverTool is one of a server's tools, as a model sees it.
type serverTool struct {
	model.Tool
	// originalName and ownSchema are the server's name and schema for it.
	originalName, ownSchema string
	originalParams          map[string]string
}

// toolList is what a server has for an agent.
type toolList struct {
	tools []serverTool
	// warnings say what is missing from it, and why.
	warnings []string
}

// newToolList makes offers of the listed tools that are wanted, in an order that
// does not change with the server's.
func newToolList(server string, listed []gjson.Result, wanted []string) (m toolList) {
	tools := map[string]gjson.Result{}
	for _, t := range listed {
		// One that must be run as a task cannot simply be called.
		if name := t.Get("name").Str; name != "" && t.Get("execution.taskSupport").Str != "required" {
			tools[name] = t
		}
	}
	names := slices.Sorted(maps.Keys(tools))
	for _, pattern := range wanted {
		if !slices.ContainsFunc(names, func(name string) bool { return matches(pattern, name) }) {
			m.warnings = append(m.warnings, fmt.Sprintf("it has no tool %.80q", pattern))
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		return wanted != nil && !slices.ContainsFunc(wanted, func(pattern string) bool { return matches(pattern, name) })
	})
	if len(names) > maxTools {
		names, m.warnings = names[:maxTools], append(m.warnings, tooManyToolsWarning(len(names)-maxTools))
	}
	fitted := sanitizeNames(server+run.MCPSeparator, names, "_-")
	for _, name := range names {
		t := tools[name]
		o := serverTool{originalName: name, ownSchema: t.Get("inputSchema").Raw}
		o.Name, o.Description = fitted[name], workspace.Excerpt(cmp.Or(t.Get("description").Str, t.Get("title").Str, name), maxDescriptionBytes)
		if !run.TooDeep([]byte(o.ownSchema)) {
			o.Schema, o.originalParams = portableSchema(t.Get("inputSchema"))
		}
		if o.Schema == nil {
			m.warnings = append(m.warnings, fmt.Sprintf("%s is left out, since its schema is too deep or over %d KiB", o.Name, maxSchemaBytes>>10))
			continue
		}
		m.tools = append(m.tools, o)
	}
	return m
}

func tooManyToolsWarning(n int) string {
	return fmt.Sprintf("%d of its tools are left out, since an agent takes at most %d, of %d KiB in all: list those that you need under tools", n, maxTools, maxToolBytes>>10)
}

func matches(pattern, name string) bool {
	unslash := strings.NewReplacer("/", "\x00").Replace
	ok, _ := path.Match(unslash(pattern), unslash(name))
	return ok || pattern == name
}

// sanitizeNames gives each name a different one that model APIs take: the prefix, then
// letters, digits and marks. A name that already fits is kept.
func sanitizeNames(prefix string, names []string, marks string) map[string]string {
	fitted, taken := map[string]string{}, map[string]bool{}
	for _, name := range names {
		taken[prefix+name] = true
	}
	for _, name := range names {
		fit := prefix + strings.Map(func(r rune) rune {
			if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune(marks, r) {
				return r
			}
			return '_'
		}, name)
		for stem := run.Head(fit, maxNameBytes-7); fit == "" || len(fit) > maxNameBytes || fit != prefix+name && taken[fit]; {
			fit = fmt.Sprintf("%s_%.3x", stem, sha256.Sum256([]byte(name+fit)))
		}
		fitted[name], taken[fit] = fit, true
	}
	return fitted
}

// encodeArguments returns a model's input as the server is to get it. Of a key that
// is given twice only one is kept, so an approver and the server read the same.
func (t serverTool) encodeArguments(input json.RawMessage) (json.RawMessage, error) {
	var given map[string]json.RawMessage
	if err := json.Unmarshal(input, &given); err != nil {
		return nil, fmt.Errorf("%s takes a JSON object", t.Name)
	}
	arguments := map[string]json.RawMessage{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		own, ok := t.originalParams[name]
		if !ok {
			own = name
		}
		arguments[own] = given[name]
	}
	return run.JSON(arguments), nil
}
