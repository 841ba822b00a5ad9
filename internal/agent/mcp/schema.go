package mcp

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"reins/internal/core/run"
	"reins/internal/host/workspace"
)

const (
	maxDescriptionBytes = 4 << 10
	maxSchemaBytes      = 16 << 10
	maxSchemaDepth      = 8
	// maxSchemaWork bounds the bytes that are read to rewrite one schema, counting a definition
	// each time it is referenced.
	maxSchemaWork = 2 << 20
)

// schema is the subset of JSON Schema that every model provider accepts. A provider rejects a whole
// request for one schema that it does not support, so a server's schema is always rewritten.
// Dropping keywords only makes a schema looser, and the server validates its own input.
type schema struct {
	Type                 typeList           `json:"type,omitempty"`
	Description          string             `json:"description,omitempty"`
	Enum                 json.RawMessage    `json:"enum,omitempty"`
	Default              json.RawMessage    `json:"default,omitempty"`
	Minimum              json.RawMessage    `json:"minimum,omitempty"`
	Maximum              json.RawMessage    `json:"maximum,omitempty"`
	Items                *schema            `json:"items,omitempty"`
	Properties           map[string]*schema `json:"properties,omitzero"`
	Required             []string           `json:"required,omitempty"`
	AdditionalProperties *schema            `json:"additionalProperties,omitempty"`
	AnyOf                []*schema          `json:"anyOf,omitempty"`
}

// typeList is the value of the "type" keyword. A single type is encoded as a string.
type typeList []string

func (t typeList) MarshalJSON() ([]byte, error) {
	if len(t) == 1 {
		return json.Marshal(t[0])
	}
	return json.Marshal([]string(t))
}

// portableSchema rewrites a tool's input schema, dropping the deepest levels until it fits the size
// limit. It returns nil if even one level is too large. originalNames maps each renamed parameter
// to the server's name for it.
func portableSchema(given gjson.Result) (_ json.RawMessage, originalNames map[string]string) {
	for depth := maxSchemaDepth; depth > 0; depth-- {
		r := rewriter{root: given, budget: maxSchemaWork, resolved: map[string]gjson.Result{}}
		root := r.rewrite(given, depth)
		// Providers need a plain object at the top, so the properties of all alternatives are merged into one.
		top := schema{Type: typeList{"object"}, Properties: map[string]*schema{}}
		all := root.mergedProperties()
		originalNames = map[string]string{}
		for original, name := range sanitizeNames("", slices.Sorted(maps.Keys(all)), "_-.") {
			top.Properties[name] = all[original]
			if name != original {
				originalNames[name] = original
			}
			if slices.Contains(root.Required, original) {
				top.Required = append(top.Required, name)
			}
		}
		slices.Sort(top.Required)
		top.AdditionalProperties = root.AdditionalProperties
		if data := run.JSON(top); r.budget >= 0 && len(data) <= maxSchemaBytes {
			return bytes.ToValidUTF8(data, nil), originalNames
		}
	}
	return nil, nil
}

// mergedProperties returns the properties of s and of all its alternatives. Where alternatives
// disagree about a property, it becomes an anyOf.
func (s *schema) mergedProperties() map[string]*schema {
	all := map[string]*schema{}
	for _, choice := range s.AnyOf {
		for name, property := range choice.mergedProperties() {
			if other := all[name]; other != nil && string(run.JSON(other)) != string(run.JSON(property)) {
				choices := []*schema{other}
				if other.AnyOf != nil {
					choices = other.AnyOf
				}
				property = &schema{AnyOf: append(slices.Clip(choices), property)}
			}
			all[name] = property
		}
	}
	maps.Copy(all, s.Properties)
	return all
}

type rewriter struct {
	root     gjson.Result
	budget   int // what is left of maxSchemaWork
	resolved map[string]gjson.Result
	// refStack lists the references being followed, so that a cycle is cut.
	refStack []string
}

func (r *rewriter) rewrite(given gjson.Result, depth int) *schema {
	s := &schema{}
	r.merge(s, given, depth)
	if slices.Contains(s.Type, "array") && s.Items == nil {
		s.Items = &schema{}
	}
	slices.Sort(s.Required)
	s.Required = slices.DeleteFunc(slices.Compact(s.Required), func(name string) bool { return s.Properties[name] == nil })
	return s
}

// merge adds the keywords of given to s, with at most depth levels of nested schemas.
func (r *rewriter) merge(s *schema, given gjson.Result, depth int) {
	r.budget -= len(given.Raw) + 64
	if r.budget < 0 || !given.IsObject() {
		return
	}
	keys := given.Map()
	if ref := keys["$ref"].Str; ref != "" && len(r.refStack) < 2*maxSchemaDepth && !slices.Contains(r.refStack, ref) {
		r.refStack = append(r.refStack, ref)
		r.merge(s, r.resolveRef(ref), depth)
		r.refStack = r.refStack[:len(r.refStack)-1]
	}
	for _, part := range keys["allOf"].Array() {
		r.merge(s, part, depth)
	}
	s.copyScalarKeywords(keys)
	if depth == 0 {
		return
	}
	if keys["properties"].IsObject() {
		if s.Properties == nil {
			s.Properties = map[string]*schema{}
		}
		for name, property := range keys["properties"].Map() {
			s.Properties[name] = r.rewrite(property, depth-1)
		}
	}
	for _, name := range keys["required"].Array() {
		s.Required = append(s.Required, name.Str)
	}
	if keys["items"].IsObject() {
		s.Items = r.rewrite(keys["items"], depth-1)
	}
	if keys["additionalProperties"].IsObject() {
		s.AdditionalProperties = r.rewrite(keys["additionalProperties"], depth-1)
	}
	for _, choice := range slices.Concat(keys["anyOf"].Array(), keys["oneOf"].Array()) {
		s.AnyOf = append(s.AnyOf, r.rewrite(choice, depth-1))
	}
}

// copyScalarKeywords copies the keywords whose values are not schemas.
func (s *schema) copyScalarKeywords(keys map[string]gjson.Result) {
	for _, name := range keys["type"].Array() {
		isKnown := slices.Contains(typeList{"string", "number", "integer", "boolean", "array", "object", "null"}, name.Str)
		if isKnown && !slices.Contains(s.Type, name.Str) {
			s.Type = append(s.Type, name.Str)
		}
	}
	s.Description = workspace.Excerpt(cmp.Or(keys["description"].Str, s.Description), maxDescriptionBytes)
	// Providers differ in the formats and patterns that they accept, so these go into the
	// description.
	for _, key := range []string{"format", "pattern"} {
		if text := keys[key].Str; text != "" && len(text) < 100 {
			s.Description = strings.TrimSpace(s.Description + " (" + key + ": " + text + ")")
		}
	}
	if enum := keys["enum"]; enum.IsArray() && len(enum.Array()) > 0 {
		s.Enum = json.RawMessage(enum.Raw)
	} else if keys["const"].Exists() {
		s.Enum = json.RawMessage("[" + keys["const"].Raw + "]")
	}
	if keys["default"].Type != gjson.Null {
		s.Default = json.RawMessage(keys["default"].Raw)
	}
	for key, bound := range map[string]*json.RawMessage{"minimum": &s.Minimum, "maximum": &s.Maximum} {
		if keys[key].Type == gjson.Number {
			*bound = json.RawMessage(keys[key].Raw)
		}
	}
}

// resolveRef returns the part of the root schema that a reference points to. External references
// are never followed.
func (r *rewriter) resolveRef(ref string) gjson.Result {
	target, ok := r.resolved[ref]
	if pointer, err := url.PathUnescape(ref); !ok && err == nil && (pointer == "#" || strings.HasPrefix(pointer, "#/")) {
		target = r.root
		for _, step := range strings.Split(pointer, "/")[1:] {
			r.budget -= len(target.Raw) / 16 // skipping over JSON is cheaper than parsing it
			target = target.Get(gjson.Escape(strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")))
		}
		r.resolved[ref] = target
	}
	return target
}
