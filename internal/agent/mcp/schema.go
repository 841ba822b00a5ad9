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
	// maxSchemaWork bounds the bytes that are read for one schema, references included.
	maxSchemaWork = 2 << 20
)

// schema is the part of JSON Schema that every provider takes. One schema that a
// provider refuses fails the whole request, so no server's is passed on as it is.
// What is lost only loosens it, and the server checks its own input.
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

// typeList is a schema's type, or its choice of types.
type typeList []string

func (k typeList) MarshalJSON() ([]byte, error) {
	if len(k) == 1 {
		return json.Marshal(k[0])
	}
	return json.Marshal([]string(k))
}

// portableSchema rewrites a tool's input schema, with as many levels as fit, or returns
// nil. renamed has the server's name for each parameter that had to be given another.
func portableSchema(given gjson.Result) (_ json.RawMessage, renamed map[string]string) {
	for depth := maxSchemaDepth; depth > 0; depth-- {
		r := rewriter{root: given, budget: maxSchemaWork, resolved: map[string]gjson.Result{}}
		// The top must be a plain object, so it takes the parameters of all its choices.
		whole, top := r.rewrite(given, depth), schema{Type: typeList{"object"}, Properties: map[string]*schema{}}
		all := whole.mergedProperties()
		renamed = map[string]string{}
		for original, name := range sanitizeNames("", slices.Sorted(maps.Keys(all)), "_-.") {
			top.Properties[name] = all[original]
			if name != original {
				renamed[name] = original
			}
			if slices.Contains(whole.Required, original) {
				top.Required = append(top.Required, name)
			}
		}
		slices.Sort(top.Required)
		top.AdditionalProperties = whole.AdditionalProperties
		if data := run.JSON(top); r.budget >= 0 && len(data) <= maxSchemaBytes {
			return bytes.ToValidUTF8(data, nil), renamed
		}
	}
	return nil, nil
}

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
	budget   int
	resolved map[string]gjson.Result
	// refStack lists the references that are being followed.
	refStack []string
}

func (r *rewriter) rewrite(given gjson.Result, depth int) *schema {
	s := &schema{}
	r.merge(s, given, depth)
	if slices.Contains(s.Type, "array") && s.Items == nil {
		s.Items = &schema{}
	}
	s.Required = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(s.Required))), func(name string) bool { return s.Properties[name] == nil })
	return s
}

// merge puts what given says into s, with depth more levels beneath it.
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

// copyScalarKeywords takes the keywords that hold no schema.
func (s *schema) copyScalarKeywords(keys map[string]gjson.Result) {
	for _, kind := range keys["type"].Array() {
		if slices.Contains(typeList{"string", "number", "integer", "boolean", "array", "object", "null"}, kind.Str) && !slices.Contains(s.Type, kind.Str) {
			s.Type = append(s.Type, kind.Str)
		}
	}
	s.Description = workspace.Excerpt(cmp.Or(keys["description"].Str, s.Description), maxDescriptionBytes)
	// Providers differ in the formats and patterns that they accept, but a model can read any.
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

// resolveRef finds what a reference within the schema points to. No other is followed.
func (r *rewriter) resolveRef(ref string) gjson.Result {
	at, ok := r.resolved[ref]
	if pointer, err := url.PathUnescape(ref); !ok && err == nil && (pointer == "#" || strings.HasPrefix(pointer, "#/")) {
		at = r.root
		for _, step := range strings.Split(pointer, "/")[1:] {
			r.budget -= len(at.Raw) / 16 // to skip is quicker than to read
			at = at.Get(gjson.Escape(strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")))
		}
		r.resolved[ref] = at
	}
	return at
}
