package model_test

import (
	"math"
	"testing"

	"reins/internal/core/run"
	"reins/internal/model"
	"reins/internal/model/known"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
)

func priced(p model.Price) tweak { return func(_ *model.Provider, a *model.Settings) { a.Price = &p } }

// replyWith returns a whole reply with the given fields, such as its usage.
func replyWith(api model.API, fields string) modeltest.Turn {
	return modeltest.Turn{Body: map[model.API]string{
		model.Anthropic: `{"type":"message","content":[{"type":"text","text":"ok"}],`,
		model.OpenAI:    `{"choices":[{"message":{"content":"ok"}}],`,
		model.Responses: `{"output":[{"type":"message","content":[{"text":"ok"}]}],`,
	}[api] + fields + "}"}
}

func TestWhatACallCosts(t *testing.T) {
	four := priced(model.Price{Input: 4, Output: 20})
	sol := known.Find("openai", "gpt-6-sol")
	for name, c := range map[string]struct {
		api    model.API
		tweak  tweak
		fields string
		want   run.Usage
	}{
		"the cache at its default prices": {
			model.Anthropic, four, `"usage":{"output_tokens":1,"cache_read_input_tokens":1000000,"cache_creation_input_tokens":2000000}`,
			run.Usage{OutputTokens: 1, CacheReadTokens: 1e6, CacheWriteTokens: 2e6, CostUSD: 14.00002},
		},
		"the cache at prices of its own": {
			model.Anthropic, priced(model.Price{Input: 4, CacheRead: new(0.5), CacheWrite: new(0.0)}),
			`"usage":{"output_tokens":1,"cache_read_input_tokens":1000000,"cache_creation_input_tokens":2000000}`,
			run.Usage{OutputTokens: 1, CacheReadTokens: 1e6, CacheWriteTokens: 2e6, CostUSD: 0.5},
		},
		"a cache that lasts an hour": {
			model.Anthropic, four, `"usage":{"output_tokens":1,"cache_creation_input_tokens":2000000,"cache_creation":{"ephemeral_1h_input_tokens":1000000}}`,
			run.Usage{OutputTokens: 1, CacheWriteTokens: 2e6, CostUSD: 13.00002},
		},
		"compaction on the server": {
			model.Anthropic, four,
			`"usage":{"input_tokens":23000,"output_tokens":1000,"iterations":[{"input_tokens":180000,"output_tokens":3500},{"input_tokens":23000,"output_tokens":1000}]}`,
			run.Usage{InputTokens: 203000, OutputTokens: 4500, CostUSD: 0.902},
		},
		"OpenAI's cache writes": {
			model.Responses, four, `"usage":{"input_tokens":3000000,"output_tokens":1,"input_tokens_details":{"cached_tokens":1000000,"cache_write_tokens":1000000}}`,
			run.Usage{InputTokens: 1e6, OutputTokens: 1, CacheReadTokens: 1e6, CacheWriteTokens: 1e6, CostUSD: 13.00002},
		},
		"OpenRouter's own figure": {
			model.OpenAI, four, `"usage":{"prompt_tokens":9,"completion_tokens":1,"cost":0.25}`, run.Usage{InputTokens: 9, OutputTokens: 1, CostUSD: 0.25},
		},
		"OpenRouter with the user's own key": {
			model.OpenAI, named("x"), `"usage":{"prompt_tokens":9,"completion_tokens":1,"cost":0.25,"is_byok":true,"cost_details":{"upstream_inference_cost":5}}`,
			run.Usage{InputTokens: 9, OutputTokens: 1, CostUSD: 5.25},
		},
		"xAI's own figure": {
			model.OpenAI, named("x"), `"usage":{"prompt_tokens":9,"completion_tokens":1,"cost_in_usd_ticks":2500000000}`,
			run.Usage{InputTokens: 9, OutputTokens: 1, CostUSD: 0.25},
		},
		"free": {model.OpenAI, named("x"), `"usage":{"prompt_tokens":9,"completion_tokens":1,"cost":0}`, run.Usage{InputTokens: 9, OutputTokens: 1}},
		"unknown": {
			model.OpenAI, named("x"), `"usage":{"prompt_tokens":9,"completion_tokens":1}`, run.Usage{InputTokens: 9, OutputTokens: 1, UnpricedTokens: 10},
		},
		"the catalogue's price": {
			model.Responses, named("gpt-6-sol"), `"usage":{"input_tokens":100000,"output_tokens":1000}`,
			run.Usage{InputTokens: 1e5, OutputTokens: 1e3, CostUSD: sol.Price.Input/10 + sol.Price.Output/1000},
		},
		"a long input, with priority": {
			model.Responses, named("gpt-6-sol"), `"service_tier":"priority","usage":{"input_tokens":1000000,"output_tokens":1000}`,
			run.Usage{InputTokens: 1e6, OutputTokens: 1e3, CostUSD: 2 * (sol.LongPrice.Input + sol.LongPrice.Output/1000)},
		},
		"the config's price over the catalogue's": {
			model.Responses, func(p *model.Provider, a *model.Settings) { a.Name, a.Price = "gpt-6-sol", &model.Price{Input: 1} },
			`"usage":{"input_tokens":1000000,"output_tokens":1}`, run.Usage{InputTokens: 1e6, OutputTokens: 1, CostUSD: 1},
		},
	} {
		got := setUp(t, c.api, modeltest.Sequence(replyWith(c.api, c.fields)), c.tweak).mustComplete(chat()).charged
		if math.Abs(got.CostUSD-c.want.CostUSD) < 1e-9 {
			got.CostUSD = c.want.CostUSD
		}
		expect.Equal(t, name, got, c.want)
	}
}

func TestAReportedCostPricesTheNextReservation(t *testing.T) {
	r := setUp(t, model.OpenAI, modeltest.Sequence(replyWith(model.OpenAI, `"usage":{"prompt_tokens":9,"completion_tokens":1,"cost":5}`)))
	expect.Same(t, r.model("a").Priced(), false)
	r.mustComplete(chat())
	expect.Same(t, r.model("a").InputPrice(), 0.5)
}
