package guard

import (
	"strings"
	"testing"

	"reins/client"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func TestARefusalRunsNothingAndSpoilsNoLaterTurn(t *testing.T) {
	g := start(t, setup{script: func(r modeltest.Request) *modeltest.Turn {
		if !strings.Contains(string(r.Body), "forbidden topic") {
			return nil
		}
		return &modeltest.Turn{Body: `{"type":"message","stop_reason":"refusal","content":[{"type":"text","text":"Well, the"},` +
			`{"type":"tool_use","id":"a","name":"write_file","input":{"path":"note","content":"x"}}]}`}
	}})
	g.say("remember the harbour")
	refused := g.waitForEnd(g.submit("a forbidden topic"), "model_rejected")
	expect.Same(t, []any{refused.Output, g.file("note"), len(g.model.Requests())}, []any{"", absent, 2})
	expect.Same(t, g.say("and now?").Output, "ok")
	expect.Contains(t, string(g.lastRequest().Body), "remember the harbour")
}

func TestAnUnknownCostIsNotShownAsZero(t *testing.T) {
	g := start(t, setup{model: "price: null"})
	r := g.say("hi")
	expect.Same(t, r.Usage, client.Usage{InputTokens: 12, OutputTokens: 5, UnpricedTokens: 17})
	for _, args := range [][]string{{"usage"}, {"runs", "list"}, {"runs", "show", r.ID}, {"sessions", "list"}} {
		shown := g.cli(0, args...)
		expect.Contains(t, shown, "unknown")
		expect.Lacks(t, shown, "$0.0000")
	}
}

func TestAModelsNameAloneCapsItInDollars(t *testing.T) {
	t.Parallel()
	model := modeltest.New(t, func(modeltest.Request) modeltest.Turn {
		return modeltest.Turn{Calls: []modeltest.Call{call("current_time")}, InputTokens: 100_000}
	})
	g := reinstest.New(t, "agents: {main: {model: gpt-6}}")
	g.Env = append(g.Env, "OPENAI_API_KEY=sk-for-the-test", "OPENAI_BASE_URL="+model.URL+"/v1")
	r := g.Start().Run(client.RunRequest{Message: "go"})
	expect.Same(t, []any{r.Error.Code, len(model.Requests()), r.Usage.CostUSD > 2}, []any{"budget_exceeded", 2, true})
}

func TestALossIsWarnedOfOnceInEachRun(t *testing.T) {
	g := start(t, setup{agent: "thinking: xhigh", api: "openai", script: func(r modeltest.Request) *modeltest.Turn {
		if strings.Contains(string(r.Body), "xhigh") {
			return &modeltest.Turn{Status: 400, Body: `{"error":{"message":"'reasoning_effort' does not support 'xhigh' with this model."}}`}
		}
		return nil
	}})
	for range 2 {
		expect.Same(t, strings.Count(g.events(g.say(callsMessage(call("current_time"))).ID), "does not take thinking: xhigh, so it runs with high"), 1)
	}
}
