package inbound

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"reins/internal/base/pattern"
	"reins/internal/core/run"
	"reins/internal/model"
)

// The Responses API has several kinds of tool, but providers have only functions. This file
// converts each tool to a function, and records its origin so that calls can be converted back.

const (
	maxTools     = 1024
	maxNameBytes = 256

	// The types of the items that call a tool.
	functionCall = "function_call"
	customCall   = "custom_tool_call"
	searchCall   = "tool_search_call"

	searchTool = "tool_search"
)

// freeform is the input of the function that represents a custom tool.
type freeform struct {
	Input string `json:"input"`
}

const (
	freeformSchema = `{"type":"object","properties":{"input":{"type":"string"}},"required":["input"]}`
	freeformAdvice = `Here this tool is called with JSON, whatever is said above: put its whole raw text in the string "input".`
)

// origin is a tool as the caller declared it: the item type of its calls, its namespace and its
// name.
type origin struct{ call, namespace, name string }

type toolset struct {
	tools   []model.Tool
	origins map[string]origin // by the name that the model sees
	// wantsWeb is set if a web search tool was dropped. Codex offers one by default, so rejecting
	// the tool would reject Codex.
	wantsWeb bool
}

// readTools gathers a request's tools, of which some may come as items of its input.
func readTools(doc gjson.Result) (*toolset, error) {
	set := &toolset{origins: map[string]origin{}}
	tools := doc.Get("tools").Array()
	for _, item := range doc.Get("input").Array() {
		if kind := item.Get("type").Str; kind == "additional_tools" || kind == "tool_search_output" {
			tools = append(tools, item.Get("tools").Array()...)
		}
	}
	for _, tool := range tools {
		namespace, about, members := expandNamespace(tool)
		for _, member := range members {
			if err := set.add(namespace, about, member); err != nil {
				return set, err
			}
			about = "" // only the first member carries the namespace's description
		}
	}
	return set, nil
}

// expandNamespace returns a namespace's name, description and tools. Any other tool is returned
// alone, with no namespace.
func expandNamespace(tool gjson.Result) (namespace, about string, members []gjson.Result) {
	if tool.Get("type").Str != "namespace" {
		return "", "", []gjson.Result{tool}
	}
	return tool.Get("name").Str, tool.Get("description").Str, tool.Get("tools").Array()
}

func (s *toolset) add(namespace, about string, tool gjson.Result) error {
	from := origin{functionCall, namespace, tool.Get("name").Str}
	description := about + "\n\n" + tool.Get("description").Str
	schema := objectOr(tool.Get("parameters"), anyInput)
	switch kind := tool.Get("type").Str; {
	case kind == "function":
	case kind == "custom":
		from.call = customCall
		schema = json.RawMessage(freeformSchema)
		description += "\n\n" + freeformAdvice
		if format := tool.Get("format"); format.Get("type").Str == "grammar" {
			description += fmt.Sprintf(" That text must fit this %s grammar:\n%s", format.Get("syntax").Str, format.Get("definition").Str)
		}
	case kind == searchTool && tool.Get("execution").Str == "client":
		from = origin{call: searchCall, name: searchTool}
	case strings.HasPrefix(kind, "web_search"):
		s.wantsWeb = true
		return nil
	default:
		return untranslatable("a tool of type %.40q", kind)
	}
	if from.name == "" || len(from.namespace)+len(from.name) > maxNameBytes {
		return run.Errorf(run.CodeInvalid, "a tool needs a name, of at most %d bytes with its namespace", maxNameBytes)
	}
	name := flatName(from.namespace, from.name)
	switch earlier, taken := s.origins[name]; {
	case earlier == from: // a tool search returned a tool that is already listed
	case taken:
		return run.Errorf(run.CodeInvalid, "two tools would both be called %q: rename one", name)
	case len(s.tools) == maxTools:
		return run.Errorf(run.CodeInvalid, "the request is over the limit of %d tools", maxTools)
	default:
		s.origins[name] = from
		s.tools = append(s.tools, model.Tool{Name: name, Description: strings.TrimSpace(description), Schema: schema})
	}
	return nil
}

var invalidNameChar = pattern.Lazy(`[^a-zA-Z0-9_-]`)

// flatName joins a namespace and a name into a tool name that providers accept: at most 64 letters,
// digits, _ and -.
func flatName(namespace, name string) string {
	if namespace != "" && namespace != "functions" { // "functions" is the default namespace
		name = namespace + "__" + name
	}
	if len(name) <= 64 && !invalidNameChar().MatchString(name) {
		return name
	}
	return fmt.Sprintf("%s_%.4x", invalidNameChar().ReplaceAllString(name[max(0, len(name)-55):], "_"), sha256.Sum256([]byte(name)))
}

func (s *toolset) choice(v gjson.Result) (model.Choice, error) {
	if !v.IsObject() {
		if v.Str == "required" && len(s.tools) == 0 {
			return model.Choice{}, run.Errorf(run.CodeInvalid, "tool_choice is required, but there is no function or custom tool: add one")
		}
		return model.Choice{None: v.Str == "none", Required: v.Str == "required"}, nil
	}
	if kind := v.Get("type").Str; kind != "function" && kind != "custom" {
		return model.Choice{}, untranslatable("a tool_choice of type %.40q", kind)
	}
	return model.Choice{Name: flatName(v.Get("namespace").Str, v.Get("name").Str)}, nil
}

// searchResultText tells the model which tools a tool search found. readTools has already validated
// them.
func searchResultText(item gjson.Result) string {
	var names []string
	for _, tool := range item.Get("tools").Array() {
		namespace, _, members := expandNamespace(tool)
		for _, member := range members {
			if name := member.Get("name").Str; name != "" && len(names) < maxTools {
				names = append(names, flatName(namespace, name))
			}
		}
	}
	return "Tools found, and ready to be called: " + cmp.Or(strings.Join(names, ", "), "none")
}
