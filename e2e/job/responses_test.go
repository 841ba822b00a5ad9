package job

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
)

func (g *fixture) respond(j *job, stream bool, fields string) response {
	g.t.Helper()
	return g.call("POST /v1/responses", fmt.Sprintf(`{"model":"test","stream":%t,%s}`, stream, fields), "Authorization", "Bearer "+j.key)
}

// finalResponse returns the response object, which is the whole body or is in a stream's last
// event.
func finalResponse(a response) gjson.Result {
	if a.header.Get("Content-Type") == "text/event-stream" {
		return eventsOf(a.text).Get("@reverse.0.response")
	}
	return gjson.Parse(a.text)
}

// In everyItem, an image and a developer's message come between calls and their results.
const everyItem = `"instructions":"be brief","max_output_tokens":2000,
	"tools":[{"type":"web_search"},{"type":"tool_search","execution":"client"},
		{"type":"custom","name":"patch","format":{"type":"grammar","syntax":"lark","definition":"start: HUNK"}}],
	"input":[{"role":"developer","content":"be kind"},
		{"type":"additional_tools","tools":[{"type":"namespace","name":"eyes","tools":[{"type":"function","name":"look"}]}]},
		{"role":"user","content":[{"type":"input_text","text":"what is this?"}]},
		{"type":"reasoning","encrypted_content":"sealed"},
		{"role":"assistant","content":[{"type":"output_text","text":"I will look."}]},
		{"type":"function_call","call_id":"c1","namespace":"eyes","name":"look","arguments":"{\"at\":0}"},
		{"type":"custom_tool_call","call_id":"c2","name":"patch","input":"+a"},
		{"type":"function_call_output","call_id":"c1","output":[{"type":"input_image","image_url":"data:image/png;base64,` + onePixel + `"}]},
		{"role":"developer","content":"hurry"},
		{"type":"custom_tool_call_output","call_id":"c2","output":"patched"}]`

func TestResponsesAreTranslated(t *testing.T) {
	t.Parallel()
	script := modeltest.Sequence(modeltest.Turn{Pieces: []string{"A ", "dot."}, Calls: []modeltest.Call{
		{ID: "c3", Name: "eyes__look", Input: `{"at":1}`}, {Name: "patch", Input: `{"input":"+\"b\"\n"}`}, {Name: "tool_search", Input: `{"query":"ears"}`},
	}})
	for _, provider := range apis {
		t.Run(provider, func(t *testing.T) {
			g := attach(t, setup{api: provider, script: script})
			id, j := g.begin()
			for _, stream := range []bool{false, true} {
				a := g.respond(j, stream, everyItem)
				want(t, finalResponse(a), "status", "completed", "usage.total_tokens", 17, "output.0.content.0.text", "A dot.",
					"output.#.type", `["message","function_call","custom_tool_call","tool_search_call"]`,
					"output.1.call_id", "c3", "output.1.namespace", "eyes", "output.1.name", "look", "output.1.arguments", `{"at":1}`,
					"output.2.input", "+\"b\"\n", "output.3.arguments.query", "ears")
				if stream {
					a.want(t, 200, "0.type", "response.created", "#.delta", `["A ","dot.","{\"at\":1}","+\"b\"\n"]`,
						`#(type=="response.output_item.done")#.item`, finalResponse(a).Get("output").Raw)
				}
			}
			sent := g.lastRequest()
			text := ""
			for _, m := range sent.Messages {
				text += "\n" + string(m.Role)
				for _, b := range m.Blocks {
					text += fmt.Sprintf(" [%s %s%s%s]", b.Type, b.Name, b.Input, b.Text)
				}
			}
			expect.Equal(t, "the conversation", text, `
user [text what is this?]
assistant [text I will look.] [tool_call eyes__look{"at":0}] [tool_call patch{"input":"+a"}]
tool [tool_result eyes__lookThe image follows.]
tool [tool_result patchpatched]
user [file ] [text hurry]`)
			expect.Equal(t, "the system prompt", sent.System, "be brief\n\nbe kind\n\nThe web search tool is not available here.")
			expect.Equal(t, "the tools", strings.Join(sent.Tools, " "), "tool_search patch eyes__look")
			want(t, gjson.ParseBytes(sent.Body), "model", "test-model", "max_tokens", 2000, "tools.1", "~start: HUNK")
			j.finish("no_change")
			want(t, g.waitForEnd(id), "usage.input_tokens", 24, "usage.output_tokens", 10)
		})
	}
}

func TestHowAResponseEnds(t *testing.T) {
	g := attach(t, setup{script: func(r modeltest.Request) modeltest.Turn {
		return map[string]modeltest.Turn{
			"long": {Body: `{"type":"message","content":[{"type":"text","text":"so"}],"stop_reason":"max_tokens",
				"usage":{"input_tokens":1,"cache_read_input_tokens":20,"cache_creation_input_tokens":300,"output_tokens":4}}`},
			"cut":   {Text: "so", Cut: true},
			"limit": {Status: 429, Body: `{"error":{"message":"slow down"}}`},
			"text":  {Text: `{"name":"look","arguments":{}}`},
		}[r.Last().Text()]
	}})
	_, j := g.begin()
	g.respond(j, true, `"input":"long"`).want(t, 200, "@reverse.0.type", "response.incomplete")
	g.respond(j, false, `"input":"long"`).want(t, 200, "incomplete_details.reason", "max_output_tokens",
		"usage.input_tokens", 321, "usage.input_tokens_details.cached_tokens", 20, "usage.total_tokens", 325)
	g.respond(j, true, `"input":"cut"`).want(t, 200, "@reverse.1.error.code", "model_unavailable",
		"@reverse.0.type", "response.failed", "@reverse.0.response.error.message", "~model test failed")
	g.respond(j, true, `"input":"limit"`).want(t, 429, "error.type", "rate_limit_error", "error.message", "~slow down")
	asText := `{"model":"spare","stream":true,"input":"text","tools":[{"type":"function","name":"look"}]}`
	g.call("POST /v1/responses", asText, "X-Api-Key", j.key).want(t, 200, `#(type=="response.output_item.done")#.item.type`, `["message","function_call"]`)
}

func TestResponsesThatAreRefused(t *testing.T) {
	g := attach(t, setup{agent: "dlp: block"})
	_, j := g.begin()
	var many strings.Builder
	for i := range 1025 {
		fmt.Fprintf(&many, `,{"type":"function","name":"f%d"}`, i)
	}
	for _, c := range [][2]string{
		{`"input":[]`, "input must hold"},
		{`"input":"hi","previous_response_id":"resp_1"`, "previous_response_id cannot be used"},
		{`"input":"hi","conversation":{"id":"c"}`, "conversation cannot be used"},
		{`"input":"hi","background":true`, "background cannot be used"},
		{`"input":"hi","max_output_tokens":-1`, "max_output_tokens must be"},
		{`"input":[{"type":"item_reference","id":"m"}]`, "item_reference cannot be used"},
		{`"input":[{"type":"compaction"}]`, `"compaction"`},
		{`"input":[{"role":"user","content":[{"type":"input_file"}]}]`, `"input_file"`},
		{`"input":[{"role":"user","content":[{"type":"input_image","file_id":"f"}]}]`, "not a data: URL"},
		{`"input":"hi","tools":[{"type":"mcp"}]`, `"mcp"`},
		{`"input":"hi","tools":[{"type":"web_search"}],"tool_choice":{"type":"web_search"}`, `"web_search"`},
		{`"input":"hi","tools":[{"type":"web_search"}],"tool_choice":"required"`, "no function"},
		{`"input":"hi","tools":[{"type":"function","name":"f"},{"type":"custom","name":"f"}]`, "rename one"},
		{`"input":"hi","tools":[` + many.String()[1:] + `]`, "1024 tools"},
	} {
		g.respond(j, true, c[0]).want(t, 400, "error.type", "invalid_request_error", "error.message", "~"+c[1])
	}
	g.call("POST /v1/responses", `{"model":"test","input":"hi"}`).want(t, 401, "error.code", "unauthorized")
	g.call("POST /v1/responses", `{"model":"other","input":"hi"}`, "X-Api-Key", j.key).want(t, 403, "error.message", "~may not use")
	g.respond(j, true, strings.Replace(everyItem, "+a", g.Token, 1)).want(t, 403, "error.message", "~credential")
	expect.Equal(t, "requests upstream", len(g.model.Requests()), 0)
}
