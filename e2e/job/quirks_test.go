package job

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"reins/internal/core/run"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
)

func refused(message string) modeltest.Turn {
	return modeltest.Turn{Status: http.StatusBadRequest, Body: `{"error":{"message":"` + message + `"}}`}
}

// needsResponses is a model that takes tools only through the Responses API, and thinks before it calls one.
func needsResponses(r modeltest.Request) modeltest.Turn {
	switch {
	case r.API != "responses":
		return refused("To use function tools, use /v1/responses.")
	case r.Last().Role == run.RoleTool:
		return modeltest.Turn{Text: "a dot, then"}
	}
	return modeltest.Turn{Signature: "sealed", Calls: []modeltest.Call{{ID: "c1", Name: "look"}}}
}

func TestEveryAPIReachesAModelThatNeedsResponses(t *testing.T) {
	t.Parallel()
	const asked = `{"role":"user","content":"what is this?"}`
	for route, c := range map[string]struct{ tools, field, later string }{
		"POST /v1/messages": {`{"name":"look","input_schema":{"type":"object"}}`, "messages",
			`{"role":"assistant","content":[{"type":"tool_use","id":"c1","name":"look","input":{}}]},` +
				`{"role":"user","content":[{"type":"tool_result","tool_use_id":"c1","content":"a dot"}]}`},
		"POST /v1/chat/completions": {`{"type":"function","function":{"name":"look"}}`, "messages",
			`{"role":"assistant","tool_calls":[{"id":"c1","function":{"name":"look","arguments":"{}"}}]},{"role":"tool","tool_call_id":"c1","content":"a dot"}`},
		"POST /v1/responses": {`{"type":"function","name":"look"},{"type":"web_search"}`, "input",
			`{"type":"reasoning","summary":[],"encrypted_content":"sealed"},{"type":"function_call","call_id":"c1","name":"look","arguments":"{}"},` +
				`{"type":"function_call_output","call_id":"c1","output":"a dot"}`},
	} {
		t.Run(route, func(t *testing.T) {
			g := attach(t, setup{api: "openai", script: needsResponses})
			_, j := g.begin()
			send := func(items string) response {
				body := `{"model":"test","stream":true,"store":true,"tools":[` + c.tools + `],"` + c.field + `":[` + items + `]}`
				return g.call(route, body, "Authorization", "Bearer "+j.key)
			}
			expect.Contains(t, send(asked).text, `"c1"`)
			expect.Contains(t, send(asked+","+c.later).text, "a dot, then")
			want(t, gjson.ParseBytes(g.lastRequest().Body), "store", "false", "input.1.encrypted_content", "sealed", "tools.#", strings.Count(c.tools, "},{")+1)
		})
	}
}

func TestTheBridgeLearnsWhichLimitAModelTakes(t *testing.T) {
	g := attach(t, setup{api: "openai", script: func(r modeltest.Request) modeltest.Turn {
		if gjson.GetBytes(r.Body, "max_tokens").Exists() {
			return refused("Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.")
		}
		return modeltest.Turn{Text: "hello"}
	}})
	_, j := g.begin()
	for _, requests := range []int{2, 3} {
		g.chat(j, "openai", `{"model":"test","messages":[{"role":"user","content":"hi"}]}`).want(t, 200, "choices.0.message.content", "hello")
		expect.Same(t, len(g.model.Requests()), requests)
	}
}

func TestASettingThatIsNotTranslatedIsWarnedOf(t *testing.T) {
	g := attach(t, setup{api: "anthropic"})
	id, j := g.begin()
	g.chat(j, "openai", prompt("hi", false, `,"seed":7`)).want(t, 200)
	g.cancel(id)
	want(t, g.events(id, "notice"), "0.message", "~runs without seed")
}
