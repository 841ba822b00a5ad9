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

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"reins/internal/core/run"
	"reins/internal/host/workspace"
	"reins/internal/model"
)

const (
	// maxTools and maxToolBytes bound what all of an agent's servers add to a model
	// request. With the agent's own tools, the count stays under OpenAI's limit of 128.
	maxTools     = 100
	maxToolBytes = 256 << 10
	maxNameBytes = 64
)

// serverTool is one of a server's tools, with the name and schema that the model sees.
type serverTool struct {
	model.Tool
	originalName string
	// originalParams maps each renamed parameter to the server's name for it.
	originalParams map[string]string
}

// toolList holds the tools that one server gives an agent.
type toolList struct {
	tools []serverTool
	// warnings say which tools are missing, and why.
	warnings []string
}

// newToolList keeps the listed tools that match a pattern, or all of them if patterns is nil.
// It sorts them by name, so that the model's request does not change with the server's order.
func newToolList(server string, listed []*sdk.Tool, patterns []string) (list toolList) {
	byName := map[string]*sdk.Tool{}
	for _, t := range listed {
		wanted := patterns == nil || slices.ContainsFunc(patterns, func(pattern string) bool { return matches(pattern, t.Name) })
		if wanted && t.Name != "" {
			byName[t.Name] = t
		}
	}
	names := slices.Sorted(maps.Keys(byName))
	for _, pattern := range patterns {
		if !slices.ContainsFunc(names, func(name string) bool { return matches(pattern, name) }) {
			list.warnings = append(list.warnings, fmt.Sprintf("it has no tool %.80q", pattern))
		}
	}
	if len(names) > maxTools {
		list.warnings = append(list.warnings, tooManyToolsWarning(len(names)-maxTools))
		names = names[:maxTools]
	}
	sanitized := sanitizeNames(server+run.MCPSeparator, names, "_-")
	for _, name := range names {
		original := byName[name]
		t := serverTool{originalName: name}
		t.Name = sanitized[name]
		t.Description = workspace.Excerpt(cmp.Or(original.Description, original.Title, name), maxDescriptionBytes)
		if input := run.JSON(original.InputSchema); !run.TooDeep(input) {
			t.Schema, t.originalParams = portableSchema(gjson.ParseBytes(input))
		}
		if t.Schema == nil {
			warning := fmt.Sprintf("%s is left out, since its schema is too deep or over %d KiB", t.Name, maxSchemaBytes>>10)
			list.warnings = append(list.warnings, warning)
			continue
		}
		list.tools = append(list.tools, t)
	}
	return list
}

func tooManyToolsWarning(dropped int) string {
	return fmt.Sprintf("%d of its tools are left out, since an agent takes at most %d, of %d KiB in all: list those that you need under tools",
		dropped, maxTools, maxToolBytes>>10)
}

// matches is path.Match, except that * also matches a slash.
func matches(pattern, name string) bool {
	hideSlashes := strings.NewReplacer("/", "\x00").Replace
	ok, _ := path.Match(hideSlashes(pattern), hideSlashes(name))
	return ok || pattern == name
}

// sanitizeNames maps each name to a unique one that model APIs accept: the prefix, followed by ASCII
// letters, digits and the given punctuation. A name that is already valid only gains the prefix.
func sanitizeNames(prefix string, names []string, punctuation string) map[string]string {
	sanitized := map[string]string{}
	taken := map[string]bool{}
	for _, name := range names {
		taken[prefix+name] = true
	}
	for _, name := range names {
		candidate := prefix + strings.Map(func(r rune) rune {
			if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune(punctuation, r) {
				return r
			}
			return '_'
		}, name)
		stem := run.Head(candidate, maxNameBytes-len("_abcdef"))
		for candidate == "" || len(candidate) > maxNameBytes || candidate != prefix+name && taken[candidate] {
			candidate = fmt.Sprintf("%s_%.3x", stem, sha256.Sum256([]byte(name+candidate)))
		}
		sanitized[name] = candidate
		taken[candidate] = true
	}
	return sanitized
}

// encodeArguments restores the server's parameter names in the model's input. It keeps only
// one value of a duplicated key, so that an approver and the server read the same call.
func (t serverTool) encodeArguments(input json.RawMessage) (json.RawMessage, error) {
	var given map[string]json.RawMessage
	if err := json.Unmarshal(input, &given); err != nil {
		return nil, fmt.Errorf("%s takes a JSON object", t.Name)
	}
	arguments := map[string]json.RawMessage{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		original, ok := t.originalParams[name]
		if !ok {
			original = name
		}
		arguments[original] = given[name]
	}
	return run.JSON(arguments), nil
}
