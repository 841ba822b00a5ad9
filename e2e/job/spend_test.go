package job

import (
	"bufio"
	"math"
	"net/http"
	"strings"
	"testing"

	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func wantNear(t *testing.T, what string, got, want float64) {
	t.Helper()
	if math.Abs(got-want) > 1e-9 {
		t.Errorf("%s: got %g, want %g", what, got, want)
	}
}

func TestUsageComesFromTheReply(t *testing.T) {
	replies := map[string]string{
		"anthropic": `{"type":"message","content":[{"type":"text","text":"hi"}],"stop_reason":"end_turn",
			"usage":{"input_tokens":100,"output_tokens":10,"cache_read_input_tokens":1000,"cache_creation_input_tokens":50}}`,
		"openai": `{"choices":[{"message":{"content":"hi"},"finish_reason":"stop"}],
			"usage":{"prompt_tokens":1100,"completion_tokens":10,"prompt_tokens_details":{"cached_tokens":1000}}}`,
	}
	script := func(r modeltest.Request) modeltest.Turn {
		return map[string]modeltest.Turn{
			"plain":  {Body: replies[r.API]},
			"padded": {Body: "\n \n" + replies[r.API]}, // as routers keep a slow reply's connection alive
			"priced": {Body: replies[r.API], Header: http.Header{"X-Litellm-Response-Cost": {"0.25"}}},
		}[r.Last().Text()]
	}
	eachPair(t, setup{script: script}, func(t *testing.T, g *fixture, caller, provider string) {
		cost, written := 0.001, 0
		if provider == "anthropic" {
			cost, written = 0.0011, 50
		}
		for text, cost := range map[string]float64{"plain": cost, "padded": cost, "priced": 0.25} {
			id, j := g.begin()
			cached := map[string]string{"anthropic": "usage.cache_read_input_tokens", "openai": "usage.prompt_tokens_details.cached_tokens"}[caller]
			g.chat(j, caller, prompt(text, false)).want(t, 200, cached, 1000)
			j.finish("no_change")
			usage := g.waitForEnd(id).Get("usage")
			want(t, usage, "input_tokens", 100, "output_tokens", 10, "cache_read_tokens", 1000)
			expect.Equal(t, "cache writes", usage.Get("cache_write_tokens").Int(), int64(written))
			wantNear(t, text, usage.Get("cost_usd").Num, cost)
		}
	})
}

func TestUnfinishedRepliesAreCharged(t *testing.T) {
	script := func(r modeltest.Request) modeltest.Turn {
		turn := modeltest.Turn{Text: strings.Repeat("abc", 100), Cut: true}
		if r.Last().Text() == "hold" {
			turn.Hold = make(chan struct{})
		}
		return turn
	}
	eachPair(t, setup{script: script}, func(t *testing.T, g *fixture, caller, provider string) {
		charged := func(id string, j *job, output int) {
			t.Helper()
			j.finish("no_change")
			usage := g.waitForEnd(id).Get("usage")
			want(t, usage, "output_tokens", output)
			expect.Equal(t, "input is charged", usage.Get("input_tokens").Int() > 0, true)
			expect.Equal(t, "both are priced", usage.Get("cost_usd").Num > 40*float64(output)/1e6, true)
		}
		id, j := g.begin()
		g.chat(j, caller, prompt("cut", true)).want(t, 200, "@reverse.0.error.type", errorTypes[caller][502])
		charged(id, j, 100)

		// If a non-streaming reply breaks off, its length is unknown, so a passed-through call is
		// charged its output limit.
		id, j = g.begin()
		g.chat(j, caller, prompt("cut", false)).wantRefusal(t, caller, 502, "failed")
		charged(id, j, map[bool]int{true: 1000, false: 100}[caller == provider])

		id, j = g.begin()
		resp, err := g.open(routes[caller], prompt("hold", true), "X-Api-Key", j.key)
		expect.OK(t, err)
		for lines := bufio.NewScanner(resp.Body); lines.Scan() && !strings.Contains(lines.Text(), "abc"); {
		}
		expect.OK(t, resp.Body.Close())
		next(t, g.lastRequest().Context.Done())
		charged(id, j, 100)
	})
}

func TestParallelCallsCannotOverrunTheBudget(t *testing.T) {
	t.Parallel()
	for _, caller := range apis {
		t.Run(caller, func(t *testing.T) {
			release := make(chan struct{})
			// With its 1000 tokens of output, each call costs just over $0.04.
			g := attach(t, setup{agent: "budget: {usd: 0.10}", script: modeltest.Sequence(modeltest.Turn{Text: "hi", OutputTokens: 1000, Hold: release})})
			id, j := g.begin()
			var calls []<-chan response
			for i := range 20 {
				calls = append(calls, async(func() response { return g.chat(j, caller, prompt("hi", i%2 == 0)) }))
			}
			reinstest.Until(t, "two calls are in flight", func() bool { return len(g.model.Requests()) >= 2 })
			close(release)
			served := 0
			for _, call := range calls {
				if a := next(t, call); a.status == 200 {
					served++
				} else {
					a.wantRefusal(t, caller, 402, "budget.usd")
				}
			}
			expect.Equal(t, "calls served", served, 2)
			expect.Equal(t, "requests upstream", len(g.model.Requests()), 2)
			j.finish("failed")
			wantNear(t, "the run's cost", g.waitForEnd(id).Get("usage.cost_usd").Num, 0.080024)
			spend := g.get("/api/usage")
			want(t, spend, "usage.#", 1, "usage.0.agent", "main", "usage.0.calls", 2)
			wantNear(t, "the day's cost", spend.Get("usage.0.cost_usd").Num, 0.080024)
		})
	}
}
