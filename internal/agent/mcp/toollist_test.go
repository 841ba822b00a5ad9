package mcp

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"reins/internal/agent/tool"
	"reins/internal/testkit/expect"
)

// decode parses JSON into one of the SDK's types.
func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	expect.OK(t, json.Unmarshal([]byte(text), &value))
	return value
}

func TestSchemasBecomePortable(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ given, properties, rest string }{
		{``, `{}`, ``},
		{`{"type":"string","$schema":"x","not":{},"enum":[1]}`, `{}`, ``},
		{`{"properties":{"a":{"type":"array"},"b":true},"required":["a","a","gone"]}`, `{"a":{"type":"array","items":{}},"b":{}}`, `,"required":["a"]`},
		{`{"properties":{"a":{"type":"array","items":[{"type":"string"}]}}}`, `{"a":{"type":"array","items":{}}}`, ``},
		{`{"properties":{"a":{"type":"int","required":true,"minimum":"1","maximum":9,"enum":[]}}}`, `{"a":{"maximum":9}}`, ``},
		{`{"properties":{"a":{"type":["string","null"],"format":"uri","default":null}}}`,
			`{"a":{"type":["string","null"],"description":"(format: uri)"}}`, ``},
		{
			`{"oneOf":[{"properties":{"op":{"const":"get"},"id":{}},"required":["id"]},{"properties":{"op":{"const":"put"}}}]}`,
			`{"id":{},"op":{"anyOf":[{"enum":["get"]},{"enum":["put"]}]}}`, ``,
		},
		{`{"allOf":[{"properties":{"a":{}}},{"properties":{"b":{}},"required":["a"]}]}`, `{"a":{},"b":{}}`, `,"required":["a"]`},
		{
			`{"$ref":"#/$defs/a.b~1c","$defs":{"a.b/c":{"properties":{"next":{"$ref":"#/$defs/a.b~1c"},"far":{"$ref":"other.json"}}}}}`,
			`{"far":{},"next":{}}`, ``,
		},
		{`{"properties":{"$filter":{},"_filter":{},"ids[]":{}},"required":["ids[]"]}`,
			`{"_filter":{},"_filter_HASH":{},"ids__":{}}`, `,"required":["ids__"]`},
	} {
		got, _ := portableSchema(gjson.Parse(c.given))
		masked := regexp.MustCompile(`_[0-9a-f]{6}`).ReplaceAllString(string(got), "_HASH")
		expect.Equal(t, c.given, masked, `{"type":"object","properties":`+c.properties+c.rest+`}`)
	}
}

func TestLargeSchemasLoseDepthOrTheirTool(t *testing.T) {
	t.Parallel()
	var defs, wide []string
	for i := range 30 {
		defs = append(defs, fmt.Sprintf(`"d%d":{"properties":{"a":%[2]s,"b":%[2]s,"c":%[2]s,"d":%[2]s}}`, i, fmt.Sprintf(`{"$ref":"#/$defs/d%d"}`, i+1)))
		wide = append(wide, fmt.Sprintf(`"p%d":{"description":%q}`, i, strings.Repeat("word ", 200)))
	}
	listed := fmt.Sprintf(`[{"name":"deep","inputSchema":{"$ref":"#/$defs/d0","$defs":{%s}}},{"name":"wide","inputSchema":{"properties":{%s}}}]`,
		strings.Join(defs, ","), strings.Join(wide, ","))
	m := newToolList("s", decode[[]*sdk.Tool](t, listed), nil)
	expect.Equal(t, "tools", len(m.tools), 1)
	expect.Equal(t, "the second level", gjson.GetBytes(m.tools[0].Schema, "properties.a.properties.b").Exists(), true)
	expect.Contains(t, fmt.Sprint(m.warnings), "s__wide is left out")
}

func TestRenamedParametersAreRestored(t *testing.T) {
	t.Parallel()
	list := newToolList("s", decode[[]*sdk.Tool](t, `[{"name":"t","inputSchema":{"properties":{"$top":{}}}}]`), nil)
	got, err := list.tools[0].encodeArguments(json.RawMessage(`{"_top": 12345678901234567890, "a": "<", "a": ">"}`))
	expect.OK(t, err)
	expect.Equal(t, "arguments", string(got), `{"$top":12345678901234567890,"a":">"}`)
}

func TestResultsBecomeText(t *testing.T) {
	t.Parallel()
	for given, want := range map[string]string{
		`{}`:               "(no output)",
		`{"isError":true}`: "Error: the tool failed, and gave no reason",
		`{"isError":true,"content":[{"type":"text","text":"no"}]}`:                                   "Error: no",
		`{"resultType":"input_required"}`:                                                            "Error: the tool wants to ask for more input, which Reins cannot give it",
		`{"content":[{"type":"text","text":"a"},{"type":"image","mimeType":"x/y","data":"AAA="}]}`:   "a\n[not shown: image: it is not text, a document or an image (2 bytes): open it with a command, or pass an encoding such as utf-16le if it is text]",
		`{"content":[{"type":"resource_link","uri":"a:b","name":"n"}]}`:                              "[resource a:b n]",
		`{"content":[{"type":"resource","resource":{"uri":"a:b","text":"hi"}}]}`:                     "[resource a:b]\nhi",
		`{"content":[{"type":"resource","resource":{"uri":"a:b","blob":"aGk="}}]}`:                   "[resource a:b]\nhi",
		`{"content":[{"type":"resource","resource":{"uri":"a:b","blob":"Y2Fm6Q=="}}]}`:               "[resource a:b]\n[read as windows-1252; if the text looks wrong, pass another encoding]\ncafé",
		`{"content":[{"type":"resource"}],"structuredContent":null}`:                                 "[resource ]\n",
		`{"structuredContent":[12345678901234567890]}`:                                               `[12345678901234567890]`,
		`{"structuredContent":{"a": 1}}`:                                                             `{"a":1}`,
		`{"content":[{"type":"text","text":"[1]"}],"structuredContent":{"result":[1]}}`:              `[1]`,
		`{"content":[{"type":"text","text":"Found"}],"structuredContent":{"rows":["first","last"]}}`: "Found\n" + `{"rows":["first","last"]}`,
	} {
		got, err := renderResult(new(tool.Call).NewContext(t.Context()), decode[*sdk.CallToolResult](t, given))
		if err != nil {
			got = "Error: " + err.Error()
		}
		expect.Equal(t, given, got, want)
	}
	long, _ := renderResult(new(tool.Call).NewContext(t.Context()), decode[*sdk.CallToolResult](t, `{"content":[{"type":"text","text":"`+strings.Repeat("word ", maxResultBytes/4)+`"}]}`))
	expect.Equal(t, "a long result is cut", len(long) < maxResultBytes+100 && strings.HasSuffix(long, "limit of 1 MiB]"), true)
}

func FuzzServersAnswers(f *testing.F) {
	long := strings.Repeat("n", 70)
	f.Add(`{"tools":[{"name":"a.b"},{"name":"a/b"},{"name":"a_b"},{"name":"a_b"},{"name":"日本"},{"name":"中国"},` +
		`{"name":"` + long + `1"},{"name":"` + long + `2"}]}`)
	f.Add(`{"tools":[{"name":"t","inputSchema":{"properties":{"":{"$ref":"#"},"a":{"const":{},"allOf":[{"$ref":"#/properties/a"}]}}}}],` +
		`"content":[{"type":"audio"}],"structuredContent":[1.5]}`)
	valid := regexp.MustCompile(`^s__[a-zA-Z0-9_-]{1,61}$`)
	f.Fuzz(func(t *testing.T, answer string) {
		expect.OK(t, copyMessages(io.Discard, strings.NewReader(answer)))
		var result sdk.CallToolResult
		if json.Unmarshal([]byte(answer), &result) == nil {
			_, _ = renderResult(new(tool.Call).NewContext(t.Context()), &result)
		}
		var page sdk.ListToolsResult
		if json.Unmarshal([]byte(answer), &page) != nil || slices.Contains(page.Tools, nil) { // the SDK's client drops null tools
			return
		}
		seen := map[string]bool{}
		for _, tool := range newToolList("s", page.Tools, nil).tools {
			if !valid.MatchString(tool.Name) || seen[tool.Name] || !json.Valid(tool.Schema) || len(tool.Schema) > maxSchemaBytes {
				t.Errorf("%q: %s", tool.Name, tool.Schema)
			}
			seen[tool.Name] = true
		}
	})
}

func TestImagesInAResultGoToTheModel(t *testing.T) {
	t.Parallel()
	var picture bytes.Buffer
	expect.OK(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 3, 2))))
	var call tool.Call
	text, err := renderResult(call.NewContext(t.Context()), &sdk.CallToolResult{Content: []sdk.Content{&sdk.ImageContent{Data: picture.Bytes()}}})
	expect.OK(t, err)
	expect.Equal(t, "text", text, "[an image of 3x2 pixels]")
	expect.Same(t, call.Images[0].Data, picture.Bytes())
}
