package guard

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"reins/client"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

// fourCents is a model on which a call costs at most $0.04.
const fourCents = "max_output_tokens: 1000, price: {input: 0, output: 40}"

// spent returns the total calls and cents that have been charged.
func (g *fixture) spent() string {
	calls := int64(0)
	usd := 0.0
	for _, s := range expect.Must(g.Client.Usage(g.t.Context(), client.UsageQuery{})).Usage {
		calls += s.Calls
		usd += s.CostUSD
	}
	return fmt.Sprintf("%d calls, %g cents", calls, math.Round(usd*1e6)/1e4)
}

func TestParallelRunsShareADailyCap(t *testing.T) {
	release := make(chan struct{})
	g := start(t, setup{model: fourCents, agent: "budget: {daily_usd: 0.10}", script: func(modeltest.Request) *modeltest.Turn {
		return &modeltest.Turn{Text: "ok", OutputTokens: 1000, Hold: release}
	}})
	var ids []string
	for range 20 {
		ids = append(ids, expect.Must(g.Client.Submit(t.Context(), client.RunRequest{Message: "hi"})).ID)
	}
	g.awaitRequests(2)
	reinstest.Until(t, "all run", func() bool {
		return len(expect.Must(g.Client.Runs(t.Context(), client.RunQuery{State: client.Running})).Runs) == 20
	})
	close(release)
	refused := 0
	for _, id := range ids {
		if r := expect.Must(g.Client.Wait(t.Context(), id)); r.Error != nil {
			expect.Contains(t, r.Error.Code+r.Error.Message, "budget_exceeded", "budget.daily_usd")
			refused++
		}
	}
	expect.Equal(t, "refused", refused, 18)
	expect.Equal(t, "requests", len(g.model.Requests()), 2)
	expect.Equal(t, "spent", g.spent(), "2 calls, 8 cents")

	g.Stop()
	g.Start()
	g.waitForEnd(g.submit("hi"), "budget_exceeded")
	g.waitForEnd(g.Run(client.RunRequest{Message: "hi", Agent: "plain"}).ID, "")
}

func TestRunStopsAtItsOwnLimit(t *testing.T) {
	t.Parallel()
	for field, limit := range map[string]string{"usd": "0.10", "tokens": "22000"} {
		t.Run(field, func(t *testing.T) {
			g := start(t, setup{model: fourCents, agent: "budget: {" + field + ": " + limit + "}", script: func(r modeltest.Request) *modeltest.Turn {
				return &modeltest.Turn{InputTokens: 10000, OutputTokens: 1000, Calls: []modeltest.Call{read(fmt.Sprint(len(r.Messages)))}}
			}})
			for range 2 { // the next run starts afresh
				r := g.waitForEnd(g.submit("go"), "budget_exceeded")
				expect.Contains(t, r.Error.Message, "budget."+field)
				expect.Equal(t, "usage", r.Usage, client.Usage{InputTokens: 20000, OutputTokens: 2000, CostUSD: 0.08})
				expect.Contains(t, g.cli(0, "audit", "list", "--run", r.ID), "budget", "deny")
			}
		})
	}
}

func TestLastCallGetsTheOutputThatIsLeft(t *testing.T) {
	g := start(t, setup{model: "max_output_tokens: 8000, price: {input: 0, output: 40}", agent: "budget: {usd: 0.10}"})
	g.say("hi")
	expect.Equal(t, "max_tokens", gjson.GetBytes(g.lastRequest().Body, "max_tokens").Int(), 2500)
}

func TestAbandonedStreamIsCharged(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		g := start(t, setup{api: api, model: fourCents, script: func(modeltest.Request) *modeltest.Turn {
			return &modeltest.Turn{Text: strings.Repeat("ab ", 250), Hold: make(chan struct{})}
		}})
		id := g.submit("hi")
		for event, err := range g.Client.Follow(t.Context(), id, 0) {
			if expect.Must(event, err).Stream == client.StreamAssistant {
				break
			}
		}
		expect.Equal(t, "output tokens", g.cancel(id).Usage.OutputTokens, 250)
		expect.Equal(t, "spent", g.spent(), "1 calls, 1 cents")
	})
}

func TestCallCutOffByACrashIsChargedOnce(t *testing.T) {
	var asked atomic.Bool
	g := start(t, setup{model: fourCents, script: func(modeltest.Request) *modeltest.Turn {
		if !asked.Swap(true) {
			return &modeltest.Turn{Hold: make(chan struct{})}
		}
		return &modeltest.Turn{Text: "ok", OutputTokens: 250}
	}})
	id := g.submit("hi")
	g.awaitRequests(1)
	for range 2 {
		g.Kill()
		g.Start()
		expect.Equal(t, "output tokens", g.waitForEnd(id, "").Usage.OutputTokens, 1250)
		expect.Equal(t, "spent", g.spent(), "2 calls, 5 cents")
	}
}

func TestUnpricedModel(t *testing.T) {
	t.Parallel()
	for _, field := range []string{"usd", "daily_usd"} {
		t.Run(field, func(t *testing.T) {
			g := start(t, setup{model: "context_tokens: 50000", agent: "budget: {" + field + ": 5}"})
			expect.Contains(t, g.waitForEnd(g.submit("hi"), "budget_exceeded").Error.Message, "no known price")
			expect.Equal(t, "requests", len(g.model.Requests()), 0)
		})
	}
	t.Run("default", func(t *testing.T) {
		g := start(t, setup{model: "context_tokens: 50000"})
		expect.Contains(t, g.events(g.say("hi").ID), "no known price")
		g.say("hi")
		g.Stop()
		expect.Equal(t, "warnings", strings.Count(g.Log(), "no known price"), 1)
	})
}

func TestUsageCommand(t *testing.T) {
	g := start(t, setup{})
	for _, agent := range []string{"main", "main", "other", "plain"} {
		g.Run(client.RunRequest{Message: "hi", Agent: agent})
	}
	rows := func(args ...string) (text string) {
		var list client.UsageList
		expect.Must(0, json.Unmarshal([]byte(g.cli(0, append([]string{"usage", "--json"}, args...)...)), &list))
		for _, s := range list.Usage {
			text += fmt.Sprintf("%s%s%s %d %d %.0f;", s.Day, s.Agent, s.Model.Name, s.Calls, s.InputTokens, s.CostUSD*1e6)
		}
		return text
	}
	expect.Equal(t, "by agent", rows("--by", "agent"), "main 2 24 34;other 1 12 34;plain 1 12 17;")
	expect.Equal(t, "by model", rows("--by", "model"), "test-model 3 36 51;second-model 1 12 34;")
	day := expect.Must(g.Client.Usage(t.Context(), client.UsageQuery{Agent: "other"})).Usage[0].Day
	if age := time.Since(expect.Must(time.Parse(time.DateOnly, day))); age < 0 || age > 25*time.Hour {
		t.Errorf("%s is not today", day)
	}
	expect.Equal(t, "by day", rows("--by", "day", "--agent", "other"), day+" 1 12 34;")
	expect.Equal(t, "long ago", rows("--until", "2001-01-01"), "")
	expect.Contains(t, g.cli(0, "usage"), day, "second-model", "total")
	expect.Contains(t, g.cli(2, "usage", "--since", "monday"), "must be a date")
}
