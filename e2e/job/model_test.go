package job

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

var (
	apis   = []string{"anthropic", "openai"}
	routes = map[string]string{"anthropic": "POST /v1/messages", "openai": "POST /v1/chat/completions"}
)

// prompt is a request in either API, with some more fields.
func prompt(text string, stream bool, more ...string) string {
	return fmt.Sprintf(`{"model":"test","max_tokens":1000,"stream":%t,"messages":[{"role":"user","content":%q}]%s}`, stream, text, strings.Join(more, ""))
}

func (g *fixture) chat(j *job, api, body string) response {
	g.t.Helper()
	return g.call(routes[api], body, "Authorization", "Bearer "+j.key)
}

func (g *fixture) lastRequest() modeltest.Request {
	requests := g.model.Requests()
	return requests[len(requests)-1]
}

// eachPair runs a test on a new fixture for each combination of the caller's API and the provider's
// API.
func eachPair(t *testing.T, s setup, test func(t *testing.T, g *fixture, caller, provider string)) {
	t.Parallel()
	for _, provider := range apis {
		for _, caller := range apis {
			t.Run(caller+" to "+provider, func(t *testing.T) {
				s := s
				s.api = provider
				test(t, attach(t, s), caller, provider)
			})
		}
	}
}

const onePixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="

// conversations holds the same conversation in each API: an image, a tool call and its result.
var conversations = map[string]string{
	"anthropic": `"system":"be brief","tools":[{"name":"look","input_schema":{"type":"object"}}],"messages":[
		{"role":"user","content":[{"type":"text","text":"what is this?"},{"type":"image","source":{"type":"base64","media_type":"image/png","data":"` + onePixel + `"}}]},
		{"role":"assistant","content":[{"type":"tool_use","id":"c1","name":"look","input":{"at":0}}]},
		{"role":"user","content":[{"type":"tool_result","tool_use_id":"c1","content":[{"type":"text","text":"a dot"}]}]}]`,
	"openai": `"tools":[{"type":"function","function":{"name":"look","parameters":{"type":"object"}}}],"messages":[{"role":"system","content":"be brief"},
		{"role":"user","content":[{"type":"text","text":"what is this?"},{"type":"image_url","image_url":{"url":"data:image/png;base64,` + onePixel + `"}}]},
		{"role":"assistant","content":null,"tool_calls":[{"id":"c1","type":"function","function":{"name":"look","arguments":"{\"at\":0}"}}]},
		{"role":"tool","tool_call_id":"c1","content":"a dot"}]`,
}

// summarizeReply joins the parts of a reply in either API: its text, its calls' ids, names and
// inputs, and its stop reason.
func summarizeReply(a response, api string, stream bool) string {
	doc, paths := gjson.Parse(a.text), map[string]string{
		"anthropic": "content.#.text content.#.id content.#.name content.#.input stop_reason",
		"openai": "choices.0.message.content choices.0.message.tool_calls.#.id choices.0.message.tool_calls.#.function.name " +
			"choices.0.message.tool_calls.#.function.arguments choices.0.finish_reason",
	}
	if stream {
		doc, paths = eventsOf(a.text), map[string]string{
			"anthropic": "#.delta.text #.content_block.id #.content_block.name #.delta.partial_json #.delta.stop_reason",
			"openai": "#.choices.0.delta.content #.choices.0.delta.tool_calls.#.id #.choices.0.delta.tool_calls.#.function.name " +
				"#.choices.0.delta.tool_calls.#.function.arguments #.choices.0.finish_reason",
		}
	}
	var parts []string
	for path := range strings.FieldsSeq(paths[api]) {
		part := ""
		for _, piece := range doc.Get(path + "|@flatten").Array() {
			part += piece.String()
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, " | ")
}

func TestToolsAndImagesCrossTheBridge(t *testing.T) {
	turn := modeltest.Turn{Pieces: []string{"look ", "again"}, Calls: []modeltest.Call{{ID: "c2", Name: "look", Input: `{"at":1}`}, {ID: "c3", Name: "look", Input: `{"at":2}`}}}
	eachPair(t, setup{script: modeltest.Sequence(turn)}, func(t *testing.T, g *fixture, caller, provider string) {
		id, j := g.begin()
		for _, stream := range []bool{false, true} {
			a := g.chat(j, caller, fmt.Sprintf(`{"model":"test","max_tokens":50,"stream":%t,%s}`, stream, conversations[caller]))
			a.want(t, 200)
			stop := map[string]string{"anthropic": "tool_use", "openai": "tool_calls"}[caller]
			expect.Equal(t, "the reply", summarizeReply(a, caller, stream), `look again | c2c3 | looklook | {"at":1}{"at":2} | `+stop)
			if stream {
				end := map[string]string{"anthropic": "event: message_stop\ndata: {\"type\":\"message_stop\"}\n\n", "openai": "data: [DONE]\n\n"}[caller]
				expect.Equal(t, "the stream ends in order", strings.HasSuffix(a.text, end), true)
				expect.Lacks(t, a.text, "prompt_tokens") // the caller did not ask for usage
			}
			sent := g.lastRequest()
			expect.Equal(t, "the request", fmt.Sprint(sent.API, sent.Tools, sent.Model, " ", sent.System, " ", len(sent.Messages)), provider+"[look]test-model be brief 3")
			expect.Equal(t, "the image", base64.StdEncoding.EncodeToString(sent.Messages[0].Blocks[1].Data), onePixel)
			expect.Equal(t, "the call", string(sent.Messages[1].Calls()[0].Input), `{"at":0}`)
			expect.Equal(t, "the result", sent.Last().Blocks[0].Text, "a dot")
			want(t, gjson.ParseBytes(sent.Body), "max_tokens", 50)
		}
		j.finish("no_change")
		want(t, g.waitForEnd(id), "usage.input_tokens", 24, "usage.output_tokens", 10, "usage.cost_usd", "0.000424")
	})
}

func TestWhatIsRemovedAndWhatPasses(t *testing.T) {
	eachPair(t, setup{}, func(t *testing.T, g *fixture, caller, provider string) {
		_, j := g.begin()
		const unknown = `{"b":1.50, "a":[12345678901234567890],"cache_control":{"type":"ephemeral"}}`
		g.call(routes[caller], prompt("hi", true, `,"metadata":{"user_id":"private"},"user":"private","novel":`+unknown),
			"X-Api-Key", j.key, "X-Litellm-Tags", "private", "Cookie", "private", "User-Agent", "private",
			"Anthropic-Version", "2099-01-01", "Anthropic-Beta", "beta-1", "Openai-Beta", "beta-2").want(t, 200)
		sent := g.lastRequest()
		expect.Lacks(t, fmt.Sprint(sent.Header, string(sent.Body)), "private")
		expect.Lacks(t, fmt.Sprint(sent.Header), j.key)
		expect.Equal(t, "the key", sent.Header.Get("X-Api-Key")+strings.TrimPrefix(sent.Header.Get("Authorization"), "Bearer "), reinstest.ProviderKey)
		if caller == provider {
			want(t, gjson.ParseBytes(sent.Body), "novel", unknown)
			expect.Equal(t, "the API's headers", sent.Header.Get("Anthropic-Version")+sent.Header.Get("Anthropic-Beta")+sent.Header.Get("Openai-Beta"),
				map[string]string{"anthropic": "2099-01-01beta-1", "openai": "beta-2"}[caller])
		}
	})
}

// errorTypes gives what error.type is for a status, in each API.
var errorTypes = map[string]map[int]string{
	"anthropic": {400: "invalid_request_error", 402: "billing_error", 403: "permission_error", 429: "rate_limit_error", 502: "api_error"},
	"openai":    {400: "invalid_request_error", 402: "insufficient_quota", 403: "invalid_request_error", 429: "rate_limit_error", 502: "server_error"},
}

func (a response) wantRefusal(t *testing.T, api string, status int, message string) {
	t.Helper()
	a.want(t, status, "type", map[string]string{"anthropic": "error"}[api], "error.type", errorTypes[api][status], "error.message", "~"+message)
}

func TestBadRequestsNeverGoUpstream(t *testing.T) {
	eachPair(t, setup{}, func(t *testing.T, g *fixture, caller, provider string) {
		_, j := g.begin()
		for _, body := range []string{
			``, `[]`, `{"model":"test"`, prompt("hi", false) + `{}`, `{"model":"test","x":` + strings.Repeat("[", 500) + strings.Repeat("]", 500) + `}`,
			prompt("hi", false, `,"model":"other"`), prompt("hi", false, `,"mod\u0065l":"other"`), prompt("hi", false, `,"Model":"other"`),
			prompt("hi", false, `,"max_tokens":9999`), prompt("hi", false, `,"max_completion_tokens":-1`), prompt("hi", false, `,"n":"9"`),
			strings.Replace(prompt("hi", true), "true", `"true"`, 1),
		} {
			g.chat(j, caller, body).wantRefusal(t, caller, 400, "")
		}
		for _, name := range []string{"other", "test-model", "fake/test", ""} {
			g.chat(j, caller, strings.Replace(prompt("hi", false), "test", name, 1)).wantRefusal(t, caller, 403, "use test or spare")
		}
		g.chat(j, caller, prompt("hi", false, `,"fallbacks":["other-model"]`)).wantRefusal(t, caller, 403, "fallbacks")
		if caller != provider {
			g.chat(j, caller, prompt("hi", false, `,"tools":[{"type":"web_search"}]`)).wantRefusal(t, caller, 400, "cannot be translated")
		}
		expect.Equal(t, "requests upstream", len(g.model.Requests()), 0)
		g.chat(j, caller, strings.Replace(prompt("hi", false), "test", "spare", 1)).want(t, 200)
		expect.Equal(t, "the fallback's name", g.lastRequest().Model, "spare-model")
	})
}

func TestLeaksAreRedacted(t *testing.T) {
	eachPair(t, setup{}, func(t *testing.T, g *fixture, caller, _ string) {
		id, j := g.begin()
		escaped := strings.Replace(prompt("use "+g.Token+" and "+agentToken, false), "gateway-", `\u0067ateway-`, 1)
		g.call(routes[caller], escaped, "X-Api-Key", j.key, "Anthropic-Beta", g.Token, "Openai-Beta", g.Token).want(t, 200)
		sent := g.lastRequest()
		audit := g.get("/api/audit?run_id=" + id)
		want(t, gjson.ParseBytes(sent.Body), "messages", "~use [")
		want(t, audit, "entries.0.kind", "leak", "entries.0.decision", "redact")
		for _, secret := range []string{g.Token, agentToken} {
			expect.Lacks(t, fmt.Sprint(sent.Last().Text(), sent.Header, audit.Raw), secret)
		}
	})
}

func TestLeaksAreBlocked(t *testing.T) {
	eachPair(t, setup{agent: "dlp: block"}, func(t *testing.T, g *fixture, caller, provider string) {
		id, j := g.begin()
		for _, stream := range []bool{false, true} {
			g.chat(j, caller, prompt("use "+reinstest.ProviderKey, stream)).wantRefusal(t, caller, 403, "credential")
		}
		if provider == "anthropic" {
			g.call("POST /v1/messages/count_tokens", prompt(g.Token, false), "X-Api-Key", j.key).wantRefusal(t, "anthropic", 403, "credential")
		}
		expect.Equal(t, "requests upstream", len(g.model.Requests()), 0)
		j.finish("failed")
		want(t, g.waitForEnd(id), "usage.cost_usd", 0, "error.message", "~dlp: block")
	})
}

func TestProviderErrors(t *testing.T) {
	text := `{"type":"error","error":{"type":"rate_limit_error","message":"slow down, ` + reinstest.ProviderKey + `"}}`
	script := func(r modeltest.Request) modeltest.Turn {
		return map[string]modeltest.Turn{
			"limit":     {Status: 429, Body: text, Header: http.Header{"Retry-After": {"7"}, "X-Key": {reinstest.ProviderKey}}},
			"page":      {Status: 502, Body: "<html>" + reinstest.ProviderKey},
			"in stream": {Body: "event: error\ndata: " + text + "\n\n"},
		}[r.Last().Text()]
	}
	eachPair(t, setup{script: script}, func(t *testing.T, g *fixture, caller, provider string) {
		id, j := g.begin()
		for _, stream := range []bool{false, true} {
			a := g.chat(j, caller, prompt("limit", stream))
			a.want(t, 429, "error.type", "rate_limit_error", "error.message", "~slow down")
			expect.Equal(t, "Retry-After", a.header.Get("Retry-After"), "7")
			g.chat(j, caller, prompt("page", stream)).wantRefusal(t, caller, 502, "<html>")
		}
		a := g.chat(j, caller, prompt("in stream", true))
		if caller == provider {
			a.want(t, 200, "0.error.message", "~slow down")
		} else {
			a.wantRefusal(t, caller, 502, "slow down")
		}
		expect.Equal(t, "requests upstream", len(g.model.Requests()), 5) // the bridge does not retry
		j.finish("failed")
		want(t, g.waitForEnd(id), "usage.cost_usd", 0)
	})
}

func TestCallWrittenAsTextGetsABlockOfItsOwn(t *testing.T) {
	g := attach(t, setup{api: "openai", script: modeltest.Say(`{"name":"look","arguments":{"at":1}}`)})
	_, j := g.begin()
	g.chat(j, "anthropic", `{"model":"spare","max_tokens":50,"stream":true,`+conversations["anthropic"]+`}`).want(t, 200,
		`#(type=="content_block_start")#.[index,content_block.type]`, `[[0,"text"],[1,"tool_use"]]`, `#(type=="content_block_stop")#.index`, "[0,1]")
}

func TestModelsAndCountTokens(t *testing.T) {
	g := attach(t, setup{api: "openai"})
	_, j := g.begin()
	g.call("GET /v1/models", "", "X-Api-Key", j.key).want(t, 200, "data.#.id", `["test","spare"]`)
	body := prompt(strings.Repeat("word ", 600), false)
	g.call("POST /v1/messages/count_tokens", body, "X-Api-Key", j.key).want(t, 200, "input_tokens", len(body)/3)
	g.call("POST /v1/messages/count_tokens", `{"model":"other"}`, "X-Api-Key", j.key).want(t, 403)
	for _, route := range []string{"GET /", "GET /v1/messages", "POST /v1/embeddings", "POST /v1/messages/batches", "GET /api/runs", "GET /workspace/", "DELETE /workspace/file-content"} {
		g.call(route, "", "X-Api-Key", j.key, "X-Agent-Token", agentToken).want(t, 404)
	}
	expect.Equal(t, "requests upstream", len(g.model.Requests()), 0)
}

func TestProviderCountsTokensIfItCan(t *testing.T) {
	g := attach(t, setup{})
	id, j := g.begin()
	g.call("POST /v1/messages/count_tokens", `{"model":"test","user":"private","messages":[]}`, "X-Api-Key", j.key).want(t, 200, "input_tokens", 12)
	expect.Equal(t, "the request", string(g.lastRequest().Body), `{"model":"test-model","messages":[]}`)
	j.finish("no_change")
	want(t, g.waitForEnd(id), "usage.input_tokens", 0)
}

func TestConnectionOutlivesARunThatEndedInMidCall(t *testing.T) {
	asked := make(chan bool, 1)
	g := attach(t, setup{script: func(r modeltest.Request) modeltest.Turn {
		if r.Last().Text() == "hold" {
			asked <- true
			<-r.Context.Done()
		}
		return modeltest.Turn{Text: "hello"}
	}})
	id, j := g.begin()
	cut := async(func() response { return g.chat(j, "anthropic", prompt("hold", false)) })
	next(t, asked)
	j.finish("no_change")
	next(t, cut).want(t, 401)
	g.waitForEnd(id)
	_, j = g.begin()
	g.chat(j, "anthropic", prompt("hi", false)).want(t, 200)
}
