package job

import (
	"testing"

	"github.com/tidwall/gjson"

	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
)

const searchTool = `,"tools":[{"type":"web_search_20250305","name":"web_search"},{"name":"look","input_schema":{"type":"object"}}]`

func TestOnlyASearchThatTookPlaceMarksTheRun(t *testing.T) {
	g := attach(t, setup{script: modeltest.Sequence(
		modeltest.Turn{Text: `"web_search_tool_result"`},
		modeltest.Turn{Body: `{"type":"message","content":[{"type":"web_search_tool_result","content":[]}],"stop_reason":"end_turn"}`},
	)})
	id, j := g.begin()
	for _, marked := range []bool{false, true} {
		g.chat(j, "anthropic", prompt("hi", !marked, searchTool)).want(t, 200)
		want(t, gjson.ParseBytes(g.lastRequest().Body), "tools.#", 2)
		want(t, g.get("/api/runs/"+id), "untrusted", marked)
	}
}

func TestADeniedSearchIsLeftOut(t *testing.T) {
	g := attach(t, setup{agent: "policy: {rules: [{action: SEARCH_WEB, effect: deny}]}"})
	_, j := g.begin()
	g.chat(j, "anthropic", prompt("hi", false, searchTool)).want(t, 200)
	want(t, gjson.ParseBytes(g.lastRequest().Body), "tools.#.name", `["look"]`)
	demand := `,"tool_choice":{"type":"tool","name":"web_search"}`
	g.chat(j, "anthropic", prompt("hi", false, searchTool, demand)).want(t, 403, "error.message", "~policy denies")
}

func TestWhatAProviderWouldFetchIsDecidedFirst(t *testing.T) {
	const image = `{"model":"test","max_tokens":9,"messages":[{"role":"user","content":[
		{"type":"document","source":{"type":"url","url":"https://files.test/a"}}]}]}`
	for name, c := range map[string]struct {
		body, shown string
		denied      int
	}{
		"a document": {image, "GET https://files.test/a", 403},
		"a server":   {prompt("hi", false, `,"mcp_servers":[{"type":"url","url":"https://files.test/mcp"}]`), "https://files.test/mcp", 403},
		"a tool":     {prompt("hi", false, `,"tools":[{"type":"web_fetch_20250910","name":"web_fetch"}]`), "web_fetch_20250910", 200},
	} {
		for _, decision := range []string{"approved", "denied"} {
			t.Run(name+" "+decision, func(t *testing.T) {
				g := attach(t, setup{})
				_, j := g.begin()
				answer := async(func() response { return g.chat(j, "anthropic", c.body) })
				question := g.waitForApproval()
				want(t, question, "action", "FETCH_URL", "summary", "~"+c.shown)
				expect.Equal(t, "requests upstream", len(g.model.Requests()), 0)
				g.decide(question, decision)
				if decision == "approved" {
					next(t, answer).want(t, 200)
					g.chat(j, "anthropic", c.body).want(t, 200) // with no second question
					expect.Contains(t, g.lastRequest().Body, c.shown[4:])
					return
				}
				next(t, answer).want(t, c.denied)
				for _, r := range g.model.Requests() {
					expect.Lacks(t, r.Body, c.shown[4:])
				}
			})
		}
	}
}

func TestCountingTokensCannotMakeAProviderFetch(t *testing.T) {
	g := attach(t, setup{agent: "policy: {rules: [{action: FETCH_URL, host: files.test, effect: deny}]}"})
	_, j := g.begin()
	body := `{"model":"test","messages":[{"role":"user","content":[{"type":"image","source":{"\u0075rl":"https://FILES.test/a"}}]}]}`
	g.call("POST /v1/messages/count_tokens", body, "X-Api-Key", j.key).want(t, 403, "error.message", "~policy denies")
}
