package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"reins/client"
	"reins/internal/core/run"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func TestRunThroughREST(t *testing.T) {
	g := start(t, "")
	accepted := g.api(202, "POST", "/api/runs", `{"message":"héllo <b>","session_key":"Main","channel":"telegram","to":"123",
		"attachments":[{"name":"../dot.png","data_base64":"`+onePixel+`"}]}`)
	want(t, accepted, "state", "queued", "agent", "main", "session_key", "agent:main:main", "ended_at", "")
	id := accepted.Get("id").Str
	reply := "re: héllo <b>\n[Attached: attachments/" + run.Tail(accepted.Get("attachments.0.id").Str, 8) + "/dot.png]"
	want(t, g.waitForRun(id), "state", "succeeded", "output", reply, "session_id", accepted.Get("session_id"), "model.name", "test-model",
		"usage.input_tokens", 12, "usage.output_tokens", 5, "usage.cost_usd", "0.000017", "attachments.0.name", "dot.png", "attachments.0.mime", "image/png",
		"route.channel", "telegram", "route.to", "123", "route.mode", "explicit", "route.deliver", false)
	want(t, g.api(202, "POST", "/api/runs/"+id+"/cancel", ""), "state", "succeeded")
	want(t, g.waitForRun(g.submit("fail", "").ID), "state", "failed", "error.code", "model_rejected", "error.message", "~boom")

	held := g.submitHeld("s")
	queued := g.submit("next", "s")
	want(t, g.api(200, "GET", "/api/runs/"+held.ID+"?wait=1ms", ""), "state", "running")
	for _, r := range []client.Run{queued, held} {
		g.api(202, "POST", "/api/runs/"+r.ID+"/cancel", "")
		want(t, g.waitForRun(r.ID), "state", "cancelled")
	}
	reinstest.Until(t, "the runs are counted", func() bool {
		_, metrics := g.HTTP("GET", "/metrics", "")
		return !slices.ContainsFunc([]string{
			`reins_runs_ended_total{agent="main",state="succeeded"} 1`, `reins_runs_ended_total{agent="main",state="failed"} 1`,
			`reins_runs_ended_total{agent="main",state="cancelled"} 2`, `reins_runs_open{status="working"} 0`,
			`reins_model_tokens_total{agent="main",kind="output"}`,
		}, func(line string) bool { return !strings.Contains(metrics, line) })
	})
}

func TestListsArePagedNewestFirst(t *testing.T) {
	g := start(t, "")
	for _, name := range []string{"a", "b", "c"} {
		g.Run(client.RunRequest{Message: name, SessionKey: name})
		g.api(201, "POST", "/api/tokens", `{"name":"`+name+`","scopes":["read"]}`)
	}
	g.Run(client.RunRequest{Message: "d", SessionKey: "c"})
	g.Run(client.RunRequest{Message: "e", Agent: "echo", SessionKey: "e"})
	for _, c := range []struct{ path, field, want string }{
		{"runs?", "runs.#.message", "e d c b a"},
		{"runs?agent=echo", "runs.#.message", "e"},
		{"runs?session_key=c&state=succeeded", "runs.#.message", "d c"},
		{"runs?state=failed", "runs.#.message", ""},
		{"sessions?agent=main", "sessions.#.key", "agent:main:c agent:main:b agent:main:a"},
		{"sessions?search=ECHO", "sessions.#.key", "agent:echo:e"},
		{"sessions?search=%25", "sessions.#.key", ""},
		{"sessions/c/messages?", "messages.#.blocks.0.text", "re: d d re: c c"},
		{"tokens?", "tokens.#.name", "c b a"},
		{"agents?", "agents.#.id", "echo main"},
	} {
		var got []string
		for cursor, first := "", true; first || cursor != ""; first = false {
			page := g.api(200, "GET", "/api/"+c.path+"&limit=1&cursor="+cursor, "")
			for _, item := range page.Get(c.field).Array() {
				got = append(got, item.Str)
			}
			cursor = page.Get("next_cursor").Str
		}
		expect.Equal(t, c.path, strings.Join(got, " "), c.want)
		for _, bad := range []string{"limit=0", "limit=501", "limit=x", "cursor=nonsense"} {
			want(t, g.api(400, "GET", "/api/"+c.path+"&"+bad, ""), "error.message", "~"+strings.Split(bad, "=")[0])
		}
	}
}

func TestIdempotencyKeyGivesOneRun(t *testing.T) {
	g := start(t, "")
	post := func(status int, body string) gjson.Result {
		return g.api(status, "POST", "/api/runs", body, "Idempotency-Key", "k1")
	}
	ids := make([]string, 20)
	var posts sync.WaitGroup
	for i := range ids {
		posts.Go(func() { ids[i] = post(202, `{"message":"once"}`).Get("id").Str })
	}
	posts.Wait()
	expect.Equal(t, "distinct ids", len(slices.Compact(ids)), 1)
	g.waitForRun(ids[0])
	g.Kill()
	g.Start()
	want(t, post(202, `{ "deliver": false, "message": "once" }`), "id", ids[0], "output", "re: once")
	want(t, post(409, `{"message":"twice"}`), "error.code", "conflict")
	want(t, g.api(200, "GET", "/api/runs", ""), "runs.#", 1)
	expect.Equal(t, "model calls", len(g.model.Requests()), 1)
}

func TestBadRunsAreRefusedByName(t *testing.T) {
	g := start(t, "limits: {queued_runs: 2}")
	attach := func(n int, data string) string {
		return `{"message":"x","attachments":[` + strings.Repeat(`,{"data_base64":"`+data+`"}`, n)[1:] + `]}`
	}
	for _, c := range []struct {
		status     int
		body, says string
	}{
		{400, ``, "empty"},
		{400, `{"message":`, "ends too soon"},
		{400, `{"message":"x"} {}`, "more after"},
		{400, `{'message':'x'}`, "not valid JSON"},
		{400, `[]`, "must be an object"},
		{400, `null`, "message is empty"},
		{400, `{"message":" \n"}`, "message is empty"},
		{400, `{"message":1}`, "message must be text"},
		{400, `{"mesage":"x"}`, `unknown field "mesage"`},
		{400, `{"message":"x","agent":"nobody"}`, `no agent "nobody"`},
		{400, `{"message":"x","agent":"echo","session_key":"agent:main:main"}`, "does not belong"},
		{400, `{"message":"x","session_key":"a\u0000b"}`, "control characters"},
		{400, `{"message":"x","channel":"sms"}`, "unknown channel"},
		{400, `{"message":` + strings.Repeat("[", 65), "64 deep"},
		{400, attach(1, "not base64!"), "base64"},
		{413, attach(11, "AAAA"), "limit is 10"},
		{413, attach(1, base64.StdEncoding.EncodeToString(make([]byte, 10<<20+1))), "10 MiB"},
		{413, `{"message":"` + strings.Repeat("x", 1<<20+1) + `"}`, "1 MiB"},
	} {
		want(t, g.api(c.status, "POST", "/api/runs", c.body), "error.message", "~"+c.says)
	}
	want(t, g.api(400, "POST", "/api/runs", `{"message":"x"}`, "Idempotency-Key", strings.Repeat("k", 257)), "error.message", "~256 bytes")
	want(t, g.api(200, "GET", "/api/runs", ""), "runs.#", 0)

	g.submit("hold", "s")
	g.submit("hold", "s")
	want(t, g.api(429, "POST", "/api/runs", `{"message":"x"}`), "error.code", "queue_full", "error.message", "~limit of 2 runs")
}

func TestOversizeBodyIsRefused(t *testing.T) {
	g := start(t, "")
	for name, length := range map[string]int64{"declared": 25<<20 + 1, "chunked": -1} {
		req, err := http.NewRequestWithContext(t.Context(), "POST", g.URL+"/api/runs", strings.NewReader(strings.Repeat(" ", 25<<20+1)))
		expect.OK(t, err)
		req.ContentLength = length
		req.Header = http.Header{"Authorization": {"Bearer " + g.Token}}
		resp, err := http.DefaultClient.Do(req)
		expect.OK(t, err)
		body, _ := io.ReadAll(resp.Body)
		expect.OK(t, resp.Body.Close())
		expect.Equal(t, name, resp.StatusCode, 413)
		expect.Contains(t, string(body), "25 MiB")
	}
}

func TestBadPathsAndQueries(t *testing.T) {
	g := start(t, "")
	for request, status := range map[string]int{
		"GET /api/nothing": 404, "PUT /api/runs": 405, "GET /api/runs/none": 404, "GET /api/runs/none/events": 404, "POST /api/runs/none/cancel": 404,
		"GET /api/runs/%00%ff": 404, "GET /api/runs/none?wait=10": 400, "GET /api/runs/none?wait=11m": 400, "GET /api/runs?state=done": 400,
		"GET /api/runs?agent=a;state=failed": 400, "GET /api/sessions?search=100%": 400,
		"GET /api/sessions/none": 404, "GET /api/sessions/agent:": 400, "POST /api/sessions/none/reset": 404, "POST /api/sessions/none/compact": 404,
		"DELETE /api/sessions/none": 404, "DELETE /api/sessions/main": 400, "DELETE /api/tokens/none": 404, "DELETE /api/agents/none": 404,
	} {
		method, path, _ := strings.Cut(request, " ")
		if refusal := g.api(status, method, path, ""); refusal.Get("error.code").Str == "" || refusal.Get("error.message").Str == "" {
			t.Errorf("%s: %s is not an error", request, refusal)
		}
	}
}

func TestOnlyATokenIsACredential(t *testing.T) {
	g := start(t, "")
	for _, header := range [][]string{
		{"Authorization", ""},
		{"Authorization", "", "X-Forwarded-For", "127.0.0.1"},
		{"Authorization", "Bearer "},
		{"Authorization", "Bearer " + g.Token + "x"},
		{"Authorization", "Basic " + g.Token},
	} {
		want(t, g.api(401, "GET", "/api/runs?token="+g.Token, "", header...), "error.code", "unauthorized")
	}
	g.api(200, "GET", "/api/runs", "", "Authorization", "bearer "+g.Token)

	token := g.token("read")
	want(t, g.api(200, "GET", "/api/tokens", ""), "tokens.0.name", "read", "tokens.0.token", "")
	g.api(409, "POST", "/api/tokens", `{"name":"read","scopes":["run"]}`)
	g.api(400, "POST", "/api/tokens", `{"name":"x","scopes":["root"]}`)
	g.api(204, "DELETE", "/api/tokens/read", "")
	g.api(401, "GET", "/api/runs", "", "Authorization", "Bearer "+token)
	for _, secret := range []string{token, g.Token, reinstest.ProviderKey} {
		expect.Equal(t, "a secret is in the log", strings.Contains(g.Log(), secret), false)
	}
}

func TestAgentsThroughREST(t *testing.T) {
	g := start(t, "")
	want(t, g.api(201, "POST", "/api/agents", `{"id":"a","name":"A","model":"test","budget":{"turns":3,"timeout":"90s"}}`), "runtime", "builtin")
	want(t, g.api(200, "PATCH", "/api/agents/a", `{"name":null,"runtime":"echo","model":null,"budget":{"turns":4}}`),
		"name", "", "budget.turns", 4, "budget.timeout", "1m30s")
	g.api(409, "POST", "/api/agents", `{"id":"a"}`)
	g.api(400, "POST", "/api/agents", `{"id":"Not An Id"}`)
	for _, bad := range []string{`{"id":"b"}`, `{"runtime":"nope"}`, `{"nmae":null}`, `{"budget":{"turns":-1}}`, `{"budget":{"timeout":5}}`, `[]`} {
		g.api(400, "PATCH", "/api/agents/a", bad)
	}
	for _, method := range []string{"PATCH", "DELETE"} {
		want(t, g.api(409, method, "/api/agents/main", `{"name":"x"}`), "error.message", "~"+g.ConfigFile)
	}
	g.Stop()
	g.Start()
	expect.Equal(t, "output", g.Run(client.RunRequest{Agent: "a", Message: "hi"}).Output, "Echo: hi")
	g.api(204, "DELETE", "/api/agents/a", "")
	g.api(404, "GET", "/api/agents/a", "")
}

func TestSessionsThroughREST(t *testing.T) {
	g := start(t, "")
	for i, key := range []string{"a/b?c#d %", "..", "dm:Zoë"} {
		r := g.Run(client.RunRequest{Message: "hi", SessionKey: key})
		s, err := g.Client.UpdateSession(t.Context(), key, fmt.Appendf(nil, `{"label":"L%d"}`, i))
		expect.OK(t, err)
		expect.Equal(t, "key and id", s.Key+s.ID, "agent:main:"+key+r.SessionID)
	}
	old := g.Run(client.RunRequest{Message: "hi", SessionKey: "s"}).SessionID
	want(t, g.api(200, "PATCH", "/api/sessions/s", `{"label":"L","thinking":"high","send_policy":"deny"}`), "thinking", "high", "usage.output_tokens", 5)
	want(t, g.api(200, "PATCH", "/api/sessions/s", `{"thinking":null}`), "thinking", "", "label", "L")
	for _, bad := range []string{`{"model":"none"}`, `{"thinking":"hard"}`, `{"verbose":"loud"}`, `{"key":"x"}`} {
		g.api(400, "PATCH", "/api/sessions/s", bad)
	}
	want(t, g.api(400, "POST", "/api/runs", `{"message":"x","session_key":"s","deliver":true}`), "error.message", "~blocked by session policy")
	want(t, g.waitForRun(g.api(202, "POST", "/api/sessions/s/compact", "").Get("id").Str), "state", "succeeded")

	held := g.submitHeld("s")
	reset := g.api(200, "POST", "/api/sessions/s/reset", "")
	expect.Equal(t, "the id is kept", reset.Get("id").Str == old, false)
	want(t, g.waitForRun(held.ID), "state", "cancelled")
	want(t, g.api(200, "GET", "/api/sessions/s/messages", ""), "messages", "[]")
	g.api(204, "DELETE", "/api/sessions/s", "")
	g.api(404, "GET", "/api/sessions/s", "")
}
