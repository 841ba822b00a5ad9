package model_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"reins/internal/core/run"
	"reins/internal/model"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
)

// refusal is an error in the shape that OpenAI and Anthropic share.
func refusal(status int, message string) modeltest.Turn {
	return modeltest.Turn{Status: status, Body: `{"error":{"type":"invalid_request_error","message":` + string(run.JSON(message)) + `}}`}
}

// refuseIf answers with a refusal while refuses says so, and otherwise with "ok".
func refuseIf(turn modeltest.Turn, refuses func(r modeltest.Request, body gjson.Result) bool) modeltest.Script {
	return func(r modeltest.Request) modeltest.Turn {
		if refuses(r, gjson.ParseBytes(r.Body)) {
			return turn
		}
		return modeltest.Turn{Text: "ok"}
	}
}

func has(path string) func(modeltest.Request, gjson.Result) bool {
	return func(_ modeltest.Request, body gjson.Result) bool { return body.Get(path).Exists() }
}

func named(name string) tweak { return func(_ *model.Provider, a *model.Settings) { a.Name = name } }

// afterCancel is a conversation in which the user wrote while another model's tool result was the last message.
func afterCancel() model.Request {
	call := run.Block{Type: run.BlockToolCall, ID: "toolu_01A", Name: "read_file", Input: []byte("{}")}
	return chat(append(withResults(run.Message{Role: run.RoleAssistant, Blocks: []run.Block{call}}), user("stop"))...)
}

func TestQuirksAreLearnedAndLossesWarnedOf(t *testing.T) {
	with := func(change func(*model.Request)) model.Request {
		req := chat()
		change(&req)
		return req
	}
	image := run.Message{Role: run.RoleUser, Blocks: []run.Block{{Type: run.BlockFile, File: &run.FileInfo{Name: "a.png", MIME: "image/png"}, Data: []byte("png")}}}
	for name, c := range map[string]struct {
		api        model.API
		req        model.Request
		script     modeltest.Script
		path, sent string
		warning    string
	}{
		"OpenAI refuses tools on the chat API": {
			model.OpenAI, with(func(r *model.Request) { r.Thinking = run.ThinkingHigh }),
			refuseIf(refusal(400, "Function tools with reasoning_effort are not supported for gpt-6-astra in /v1/chat/completions. "+
				"To use function tools, use /v1/responses or set reasoning_effort to 'none'."), has("messages")),
			"[reasoning.effort,tools.0.name,store]", `["high","read_file",false]`, "",
		},
		"OpenAI serves a model only through Responses": {
			model.OpenAI, chat(), refuseIf(refusal(404, "This model is only supported in v1/responses and not in v1/chat/completions."), has("messages")),
			"input.0.role", `"user"`, "",
		},
		"OpenAI cannot turn thinking off": {
			model.Responses, with(func(r *model.Request) { r.Thinking = run.ThinkingOff }),
			refuseIf(refusal(400, "Unsupported value: 'none' is not supported with the 'gpt-6-astra' model. Supported values are: 'low', 'medium', 'high'."),
				func(_ modeltest.Request, body gjson.Result) bool { return body.Get("reasoning.effort").Str == "none" }),
			"reasoning.effort", `"low"`, "does not take thinking: off, so it runs with low",
		},
		"a model that does not reason": {
			model.Responses, with(func(r *model.Request) { r.Thinking = run.ThinkingHigh }),
			refuseIf(refusal(400, "Unsupported parameter: 'reasoning.effort' is not supported with this model."), has("reasoning")),
			"reasoning", "", "does not take this thinking setting",
		},
		"DeepSeek wants reasoning on every reply": {
			model.OpenAI, afterCancel(),
			refuseIf(refusal(400, "The `reasoning_content` in the thinking mode must be passed back to the API."),
				func(_ modeltest.Request, body gjson.Result) bool {
					return !body.Get("messages.1.reasoning_content").Exists()
				}),
			"messages.1.reasoning_content", `""`, "",
		},
		"Mistral refuses user after tool": {
			model.OpenAI, afterCancel(),
			refuseIf(refusal(400, "Unexpected role 'user' after role 'tool'"),
				func(r modeltest.Request, _ gjson.Result) bool {
					return r.Messages[len(r.Messages)-2].Role == run.RoleTool
				}),
			"messages.#.role", `["user","assistant","tool","assistant","user"]`, "",
		},
		"Mistral wants ids of nine characters": {
			model.OpenAI, afterCancel(),
			refuseIf(refusal(400, "Tool call id was toolu_01A but must be a-z, A-Z, 0-9, with a length of 9."),
				func(r modeltest.Request, _ gjson.Result) bool {
					return !regexp.MustCompile(`^[a-zA-Z0-9]{9}$`).MatchString(r.Messages[1].Calls()[0].ID)
				}),
			"messages.2.role", `"tool"`, "",
		},
		"OpenRouter has no endpoint for images": {
			model.OpenAI, chat(image), refuseIf(refusal(404, "No endpoints found that support image input"), has("messages.0.content.1.image_url")),
			"messages.0.content", `"hi\n\n[The image \"a.png\" is left out, because you cannot see images. Say so if it matters.]"`, "takes no images",
		},
		"OpenRouter has no endpoint for tools": {
			model.OpenAI, chat(), refuseIf(refusal(404, "No endpoints found that support tool use."), has("tools")), "tools", "", "takes no tools",
		},
		"Claude takes no temperature": {
			model.Anthropic, with(func(r *model.Request) { r.Temperature = new(0.2) }),
			refuseIf(refusal(400, "`temperature` is deprecated for this model."), has("temperature")), "temperature", "", "takes no temperature",
		},
		"Groq counts the output against the minute": {
			model.OpenAI, chat(),
			refuseIf(refusal(413, "Request too large for model `m` on tokens per minute (TPM): Limit 6000, Requested 16400, please reduce your message size"),
				func(_ modeltest.Request, body gjson.Result) bool { return body.Get("max_tokens").Int() > 5000 }),
			"max_tokens", "1500", "",
		},
		"a model writes less than was asked for": {
			model.OpenAI, chat(),
			refuseIf(refusal(400, "max_tokens is too large: 16384. This model supports at most 4096 completion tokens, whereas you provided 16384."),
				func(_ modeltest.Request, body gjson.Result) bool { return body.Get("max_tokens").Int() > 4096 }),
			"max_tokens", "4096", "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := setUp(t, c.api, c.script)
			for _, requests := range []int{2, 3} { // the second call needs no refusal
				got := r.mustComplete(c.req)
				expect.Same(t, []any{got.Text(), r.sent(c.path), len(r.Requests())}, []any{"ok", c.sent, requests})
				if warnings := strings.Join(got.notices, "\n"); !strings.Contains(warnings, c.warning) || (warnings == "") != (c.warning == "") {
					t.Errorf("got the warnings %q, want %q", warnings, c.warning)
				}
			}
		})
	}
}

func TestAProxyWithoutResponsesFallsBackToChat(t *testing.T) {
	r := setUp(t, model.OpenAI, func(r modeltest.Request) modeltest.Turn {
		if r.API == "responses" {
			return modeltest.Turn{Status: http.StatusNotFound, Body: "no such route"}
		}
		return refuseIf(refusal(400, "Function tools with reasoning_effort are not supported. Please use /v1/responses instead."), has("reasoning_effort"))(r)
	})
	req := chat()
	req.Thinking = run.ThinkingHigh
	expect.Contains(t, r.mustComplete(req).notices[0], "does not take this thinking setting")
}

func TestADamagedImageDoesNotTurnImagesOff(t *testing.T) {
	r := setUp(t, model.Anthropic, modeltest.Sequence(refusal(400, "Could not process image"), modeltest.Turn{Text: "ok"}))
	req := chat(run.Message{Role: run.RoleUser, Blocks: []run.Block{{Type: run.BlockFile, File: &run.FileInfo{MIME: "image/png"}, Data: []byte("png")}}})
	r.try(req).failed(t, run.CodeModelRejected, "Could not process")
	r.mustComplete(req)
	expect.Same(t, r.sent("messages.0.content.1.type"), `"image"`)
}

func TestResponsesKeepsReasoningOnlyForItsModel(t *testing.T) {
	r := setUp(t, model.Responses, modeltest.Sequence(modeltest.Turn{Signature: "sealed", Calls: []modeltest.Call{readA}}, modeltest.Turn{Text: "ok"}))
	next := chat(withResults(r.mustComplete(chat()).Message)...)
	r.mustComplete(next)
	expect.Same(t, r.sent("input.1"), `{"type":"reasoning","summary":[],"encrypted_content":"sealed"}`)
	expect.Same(t, r.sent("input.#.type"), `["message","reasoning","function_call","function_call_output"]`)
	r.complete(t.Context(), "b", next, &call{})
	expect.Same(t, r.sent("input.#.type"), `["message","function_call","function_call_output"]`)
}

// events returns a stream of the given data.
func events(data ...string) modeltest.Turn {
	return modeltest.Turn{Body: "data: " + strings.Join(data, "\n\ndata: ") + "\n\n"}
}

func TestHowAResponseEnds(t *testing.T) {
	message := func(phase, text string) string {
		return `{"type":"message","phase":"` + phase + `","content":[{"type":"output_text","text":"` + text + `"}]}`
	}
	r := setUp(t, model.Responses, modeltest.Sequence(
		events(`{"type":"response.failed","response":{"status":"failed","error":{"code":"context_length_exceeded","message":"Too long."}}}`),
		events(`{"type":"error","code":"server_error","message":"Oops."}`),
		modeltest.Turn{Body: `{"status":"incomplete","incomplete_details":{"reason":"max_output_tokens"},"output":[` +
			message("commentary", "Looking.") + "," + message("final_answer", "It is") + `]}`},
	))
	r.try(chat()).failed(t, run.CodeContextOverflow, "Too long.")
	c := r.mustComplete(chat())
	expect.Same(t, []any{c.Text(), c.streamed, c.Stop}, []any{"Looking.\n\nIt is", "Looking.\n\nIt is", run.StopLength})
	expect.Contains(t, c.notices[0], "Oops.")
	r.mustComplete(chat(c.Message, user("go on")))
	expect.Same(t, r.sent("input.#.phase"), `["commentary","final_answer"]`)
}

func TestARefusalKeepsNothingOfItsTurn(t *testing.T) {
	for api, turn := range map[model.API]modeltest.Turn{
		model.Anthropic: {Body: `{"type":"message","stop_reason":"refusal","content":[{"type":"text","text":"Well"},{"type":"tool_use","id":"a","name":"read_file","input":{}}]}`},
		model.OpenAI:    {Body: `{"choices":[{"finish_reason":"content_filter","message":{"content":"Well","tool_calls":[{"function":{"name":"read_file"}}]}}]}`},
		model.Responses: {Body: `{"status":"incomplete","incomplete_details":{"reason":"content_filter"},"output":[{"type":"function_call","name":"read_file"}]}`},
	} {
		c := setUp(t, api, modeltest.Sequence(turn)).mustComplete(chat())
		expect.Same(t, []any{c.Stop, len(c.Blocks)}, []any{run.StopRefusal, 0})
	}
}

func TestClaudeBehindARouterIsMarkedForCaching(t *testing.T) {
	req := afterCancel()
	req.System = "Be brief."
	r := setUp(t, model.OpenAI, modeltest.Say("ok"), named("anthropic/claude-sonnet-5"))
	r.mustComplete(req)
	expect.Same(t, r.sent("messages.#(content.0.cache_control)#.role"), `["system","user","user"]`)
	r.complete(t.Context(), "b", req, &call{})
	expect.Same(t, strings.Contains(string(r.last().Body), "cache_control"), false)
}

func TestOpenRoutersReasoningDetailsGoBack(t *testing.T) {
	detail := func(fields string) string {
		return `{"choices":[{"delta":{"reasoning_details":[{"type":"reasoning.text","index":0,` + fields + `}]}}]}`
	}
	r := setUp(t, model.OpenAI, modeltest.Sequence(events(detail(`"text":"Let me "`), detail(`"text":"look."`), detail(`"signature":"sig"`),
		`{"choices":[{"delta":{"tool_calls":[{"id":"a","function":{"name":"read_file"}}]},"finish_reason":"tool_calls"}]}`), modeltest.Turn{Text: "ok"}))
	r.mustComplete(chat(withResults(r.mustComplete(chat()).Message)...))
	expect.Same(t, r.sent("messages.1.reasoning_details"), `[{"type":"reasoning.text","index":0,"text":"Let me look.","signature":"sig"}]`)
}

func TestGeminisWaitIsReadFromItsBody(t *testing.T) {
	body := `[{"error":{"code":429,"message":"You exceeded your current quota.","details":[{"@type":"type.googleapis.com/google.rpc.RetryInfo","retryDelay": "239.5s"}]}}]`
	setUp(t, model.OpenAI, modeltest.Sequence(modeltest.Turn{Status: 429, Body: body})).try(chat()).failed(t, run.CodeRateLimited, "try again in 4m0s")
}

func TestGroqsGarbledCallIsRetried(t *testing.T) {
	garbled := modeltest.Turn{Status: 400, Body: `{"error":{"message":"Failed to call a function.","type":"invalid_request_error","code":"tool_use_failed"}}`}
	expect.Same(t, setUp(t, model.OpenAI, modeltest.Sequence(garbled, modeltest.Turn{Text: "ok"})).mustComplete(chat()).Text(), "ok")
}

func TestEveryWordingOfOverflow(t *testing.T) {
	for _, c := range []struct {
		status  int
		message string
		window  int
	}{
		{400, "This model's maximum prompt length is 8192 but the request contains 20000 tokens.", 8192},
		{400, "Input is too long for requested model.", 128000},
		{400, "length of prompt_tokens (20000) must be less than max_seq_len (8192).", 8192},
		{429, "Request too large for gpt-4o on tokens per min (TPM): Limit 10000, Requested 20000. The input or output tokens must be reduced.", 10000},
	} {
		r := setUp(t, model.OpenAI, modeltest.Sequence(refusal(c.status, c.message)))
		r.try(chat(user(strings.Repeat("word ", 12000)))).failed(t, run.CodeContextOverflow, c.message[:20])
		expect.Same(t, []any{len(r.Requests()), r.model("a").Window()}, []any{1, c.window})
	}
}
