package hardship

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"reins/client"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func TestAConfigWithTheLargestValuesWorks(t *testing.T) {
	t.Parallel()
	model := modeltest.New(t, func(modeltest.Request) modeltest.Turn {
		return modeltest.Turn{Text: "done", InputTokens: 1 << 62, OutputTokens: 1 << 62}
	})
	g := reinstest.New(t, strings.ReplaceAll(`
providers:
  test: {api: anthropic, base_url: `+model.URL+`, api_key: a-key, idle_timeout: LONGEST}
models:
  test: {provider: test, model: test, context_tokens: 1e15, price: {input: 1e15, output: 1e15}}
limits: {concurrent_runs: 1e15, queued_runs: 1e15, drain: LONGEST}
retention: {runs: LONGEST}
approvals: {timeout: LONGEST}
webhooks: {allow_private: true, idle_timeout: LONGEST, max_run: LONGEST, retry_delays: [LONGEST]}
runners: {heartbeat: LONGEST, lost_after: LONGEST, key_lifetime: LONGEST}
agents:
  main:
    concurrent_runs: 1e15
    heartbeat: {every: LONGEST}
    budget: {usd: 1e15, daily_usd: 1e15, tokens: 1e15, turns: 1e15, timeout: LONGEST}
`, "LONGEST", longest)).Start()

	rich := `{"id":"rich","budget":{"usd":1.7e308,"daily_usd":1.7e308,"tokens":9223372036854775807}}`
	status, body := g.HTTP("POST", "/api/agents", rich)
	expect.Equal(t, body, status, http.StatusCreated)
	for _, agent := range []string{"main", "rich", "rich"} {
		expect.Equal(t, agent+"'s answer", g.Run(client.RunRequest{Agent: agent, Message: "hi"}).Output, "done")
	}
	waiting := failFirstDispatches(t, g)

	g.Stop()
	g.Start()
	_, body = g.HTTP("GET", "/api/usage?agent=rich", "")
	expect.Equal(t, "the tokens of two runs", gjson.Get(body, "usage.0.output_tokens").Int(), 2e9)
	expect.Equal(t, "their cost", gjson.Get(body, "usage.0.cost_usd").Num, 4e18)
	_, body = g.HTTP("GET", "/api/cron/heartbeat-main", "") // the first start made it
	expect.Equal(t, "the heartbeat is due after the year 2300: "+body, gjson.Get(body, "next_at").Time().Year() > 2300, true)
	waiting()
	expect.Lacks(t, g.Log(), "ERROR")
}

// failFirstDispatches starts enough webhook runs that some have their retry delay lengthened by
// jitter. The function that it returns requires them all to be still waiting for their first retry.
func failFirstDispatches(t *testing.T, g *reinstest.Gateway) (requireWaiting func()) {
	const runs = 16
	var attempts atomic.Int64
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		attempts.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	t.Cleanup(hook.Close)
	status, body := g.HTTP("POST", "/api/agents", `{"id":"hook","runtime":"webhook","webhook_url":"`+hook.URL+`"}`)
	expect.Equal(t, body, status, http.StatusCreated)
	g.HTTP("POST", "/api/agents/hook/secret", "")
	for range runs {
		r := expect.Must(g.Client.Submit(t.Context(), client.RunRequest{Agent: "hook", Message: "hi"}))
		reinstest.Until(t, "the first attempt is stored", func() bool {
			_, task := g.HTTP("GET", "/api/agents/hook/tasks/"+r.ID, "")
			return gjson.Get(task, "attempts.#").Int() > 0
		})
	}
	return func() { expect.Equal(t, "attempts", attempts.Load(), runs) }
}
