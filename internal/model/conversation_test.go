package model_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"reins/internal/core/run"
	"reins/internal/model"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
)

var readA = modeltest.Call{ID: "one", Name: "read_file", Input: `{"path":"é.txt"}`}

func TestTextStreamsAndIsPriced(t *testing.T) {
	bothAPIs(t, func(t *testing.T, api model.API) {
		received := make(chan struct{}, 2) // the turn ends only once some text has been received
		r := setUp(t, api, modeltest.Sequence(modeltest.Turn{Pieces: []string{"Hel", "lo"}, Hold: received, InputTokens: 1e6, OutputTokens: 2e6}),
			func(_ *model.Provider, a *model.Settings) { a.Price = &model.Price{Input: 3, Output: 15} })
		req := chat()
		req.System = "Be brief."
		c := r.complete(t.Context(), "a", req, &call{onSay: func() { received <- struct{}{} }})

		want := run.TextMessage(run.RoleAssistant, "Hello")
		want.Stop = run.StopEnd
		want.Model = r.model("a").Ref()
		want.Usage = run.Usage{InputTokens: 1e6, OutputTokens: 2e6, CostUSD: 33}
		expect.Same(t, []any{c.Message, c.streamed, c.charged, c.err}, []any{want, "Hello", want.Usage, nil})
		got := r.last()
		expect.Same(t, []any{got.Model, got.System, got.Tools, got.Messages}, []any{"model-a", "Be brief.", []string{"read_file"}, req.Messages})
		expect.Contains(t, got.Header.Get("X-Api-Key")+got.Header.Get("Authorization"), apiKey)
	})
}

func TestImagesAndParallelCalls(t *testing.T) {
	bothAPIs(t, func(t *testing.T, api model.API) {
		r := setUp(t, api, modeltest.Sequence(modeltest.Turn{Text: "On it.", Calls: []modeltest.Call{readA, {ID: "two", Name: "list"}}}, modeltest.Turn{}))
		first := r.mustComplete(chat())
		expect.Same(t, first.Stop, run.StopTools)
		expect.Same(t, first.Calls(), []run.Block{
			{Type: run.BlockToolCall, ID: "one", Name: "read_file", Input: json.RawMessage(readA.Input)},
			{Type: run.BlockToolCall, ID: "two", Name: "list", Input: json.RawMessage("{}")},
		})

		req := chat(withResults(run.Message{Role: run.RoleAssistant, Blocks: first.Blocks})...)
		image := run.Block{Type: run.BlockFile, File: &run.FileInfo{MIME: "image/png", Size: 4}, Data: []byte("\x89PNG")}
		req.Messages[0].Blocks = append(req.Messages[0].Blocks, image)
		expect.Same(t, r.mustComplete(req).Text(), "") // an empty reply is acceptable after tool results
		expect.Same(t, r.last().Messages, req.Messages)
	})
}

func TestCacheMarks(t *testing.T) {
	r := setUp(t, model.Anthropic, modeltest.Say("ok"))
	ok := run.TextMessage(run.RoleAssistant, "ok")
	req := chat(ok, user("two"), ok, user("three"))
	req.System = "system"
	r.mustComplete(req)
	expect.Same(t, r.sent("[system.0.cache_control.type,messages.#(content.0.cache_control)#.content.0.text]"), `["ephemeral",["two","three"]]`)
}

func TestAnUntidyHistoryIsAccepted(t *testing.T) {
	bothAPIs(t, func(t *testing.T, api model.API) {
		r := setUp(t, api, modeltest.Say("ok"))
		foreign := run.Block{Type: run.BlockToolCall, ID: "functions.read:" + strings.Repeat("0", 40), Name: "no such tool", Input: []byte("{}")}
		r.mustComplete(chat(append(withResults(run.Message{Role: run.RoleAssistant, Blocks: []run.Block{foreign}}),
			run.Message{Role: run.RoleAssistant}, user("one"),
			run.TextMessage(run.RoleAssistant, "\n\n"), user("two"),
			run.Message{Role: run.RoleAssistant, Blocks: []run.Block{{Type: run.BlockThinking, Text: "cut short"}}}, user("three"))...))
		// Many chat templates refuse two user messages in a row.
		expect.Same(t, len(r.last().Messages), 4)
		expect.Same(t, strings.Join(strings.Fields(r.last().Last().Text()), ""), "onetwothree")
	})
}

func TestAServerThatRepeatsCallIDs(t *testing.T) {
	bothAPIs(t, func(t *testing.T, api model.API) {
		r := setUp(t, api, modeltest.Sequence(modeltest.Turn{Calls: []modeltest.Call{readA, readA}}))
		req := chat()
		for range 3 {
			req.Messages = append(req.Messages, withResults(r.mustComplete(req).Message)...)
		}
	})
}

func TestThinkingGoesBackOnlySignedAndToItsOwnModel(t *testing.T) {
	for name, c := range map[string]struct{ thinking, signature, next, want string }{
		"signed":        {"hm", "sig", "a", `[{"type":"thinking","thinking":"hm","signature":"sig"}]`},
		"without text":  {"", "sig", "a", `[{"type":"thinking","thinking":"","signature":"sig"}]`},
		"unsigned":      {"hm", "", "a", `[]`},
		"another model": {"hm", "sig", "b", `[]`},
	} {
		t.Run(name, func(t *testing.T) {
			r := setUp(t, model.Anthropic, modeltest.Sequence(
				modeltest.Turn{Thinking: "never finished", Cut: true},
				modeltest.Turn{Thinking: c.thinking, Signature: c.signature, Calls: []modeltest.Call{readA}}))
			var stored run.Message
			expect.Same(t, json.Unmarshal(run.JSON(r.mustComplete(chat()).Message), &stored), nil)
			expect.Same(t, r.complete(t.Context(), c.next, chat(withResults(stored)...), &call{}).err, nil)
			expect.Same(t, r.sent(`messages.1.content.#(type!="tool_use")#`), c.want)
		})
	}
}

func TestReasoningAndSignaturesGoBackOverOpenAI(t *testing.T) {
	r := setUp(t, model.OpenAI, modeltest.Sequence(modeltest.Turn{Thinking: "hm", Calls: []modeltest.Call{readA}}))
	first := r.mustComplete(chat()).Message
	first.Blocks[1].Opaque = []byte(`{"google":{"thought_signature":"sig"}}`)
	for alias, want := range map[string]string{"a": `["hm","sig"]`, "b": `[]`} {
		expect.Same(t, r.complete(t.Context(), alias, chat(withResults(first)...), &call{}).err, nil)
		expect.Same(t, r.sent("messages.1.[reasoning_content,tool_calls.0.extra_content.google.thought_signature]"), want)
	}
}

func TestACallWrittenAsText(t *testing.T) {
	for _, text := range []string{
		`{"name":"read_file","parameters":{"path":"a.txt"}}`,
		"<tool_call>\n" + `{"name":"read_file","arguments":{"path":"a.txt"}}` + "\n</tool_call>",
	} {
		c := setUp(t, model.OpenAI, modeltest.Say(text)).mustComplete(chat())
		expect.Same(t, c.Stop, run.StopEnd)
		expect.Contains(t, strings.Join(c.notices, ""), "check the server's tool parser")

		c = setUp(t, model.OpenAI, modeltest.Say(text), func(_ *model.Provider, a *model.Settings) { a.TextToolCalls = true }).mustComplete(chat())
		expect.Same(t, []any{c.Stop, string(c.Blocks[0].Input)}, []any{run.StopTools, `{"path":"a.txt"}`})
	}
}

// refusing answers 400 to a request whose body holds the given text.
func refusing(text, message string) modeltest.Script {
	return func(r modeltest.Request) modeltest.Turn {
		if strings.Contains(string(r.Body), text) {
			return modeltest.Turn{Status: 400, Body: `{"error":{"message":"` + message + `"}}`}
		}
		return modeltest.Turn{Text: "ok"}
	}
}

func TestAServersQuirksAreLearnedOnce(t *testing.T) {
	for _, c := range []struct {
		api                          model.API
		refused, message, path, want string
	}{
		{model.OpenAI, `"max_tokens"`, "Use 'max_completion_tokens' instead.", "max_completion_tokens", "16384"},
		{model.OpenAI, "stream_options", "Unknown field stream_options", "stream", "true"},
		{model.OpenAI, `"tools"`, "gemma does not support tools", "tools", ""},
		{model.OpenAI, "reasoning_effort", "llama does not support thinking", "reasoning_effort", ""},
		{model.Anthropic, "adaptive", "adaptive thinking is not supported on this model", "thinking", `{"type":"enabled","budget_tokens":2048}`},
	} {
		r := setUp(t, c.api, refusing(c.refused, c.message))
		req := chat()
		req.Thinking = run.ThinkingLow
		r.mustComplete(req)
		r.mustComplete(req)
		expect.Same(t, []any{len(r.Requests()), r.sent(c.path)}, []any{3, c.want})
	}
}

func TestARefusedThinkingLevelSparesTheOthers(t *testing.T) {
	r := setUp(t, model.OpenAI, refusing(`"none"`, "'reasoning_effort' does not support 'none' with this model."))
	req := chat()
	for _, req.Thinking = range slices.Repeat([]run.Thinking{run.ThinkingOff, run.ThinkingHigh}, 2) {
		r.mustComplete(req)
	}
	expect.Same(t, []any{len(r.Requests()), r.sent("reasoning_effort")}, []any{5, `"high"`})
}
