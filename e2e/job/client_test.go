package job

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

// wantNotStored requires that a text is nowhere in the data folder or the log.
func (g *fixture) wantNotStored(text string) {
	g.t.Helper()
	expect.Lacks(g.t, g.Log(), text)
	expect.OK(g.t, filepath.WalkDir(g.DataDir, func(path string, _ fs.DirEntry, err error) error {
		data, _ := os.ReadFile(path)
		expect.Lacks(g.t, string(data), text)
		return err
	}))
}

func TestJobFromBodyToResult(t *testing.T) {
	g := attach(t, setup{})
	id := g.submit("fix it with " + reinstest.ProviderKey)
	j := next(t, g.agent.taken)
	want(t, j.body, "kind", "fix", "repoRef", `{"provider":"github","org":"acme","repo":"app"}`, "llm.alias", "test",
		"request.text", "~fix it with ", "workspacePath", g.Workspace)
	expect.Lacks(t, j.body.Raw, reinstest.ProviderKey)
	expect.OK(t, uuid.Validate(j.id))
	expect.OK(t, uuid.Validate(j.body.Get("tenantId").Str))

	j.emit("job.event", `"state":"running","phase":"edit","message":"free text","tokensIn":900`)
	j.emit("job.note", `"text":"free text"`)
	j.emit("audit.event", `"action":"policy_decision","decision":"deny","actionType":"APPLY_PATCH","requestHash":"`+hash+`","path":"free text"`)
	j.emit("job.result", `"outcome":"pr_opened","prUrl":"https://example.com/pull/7","tests":{"pass":3},"summary":"free text","costUsd":9`)
	want(t, g.waitForEnd(id), "state", "succeeded", "result", `{"outcome":"pr_opened","prUrl":"https://example.com/pull/7","tests":{"pass":3}}`,
		"output", "The agent opened a pull request https://example.com/pull/7 (tests passed: 3).", "usage.cost_usd", 0, "usage.input_tokens", 0)
	expect.Equal(t, "events", g.events(id, "job").Raw, `[{"state":"running","phase":"edit"}]`)
	want(t, g.get("/api/audit?run_id="+id).Get(`entries.#(kind=="policy")`), "decision", "deny", "request_hash", hash, "reported_by_agent", true)
	g.wantNotStored("free text")
	g.wantNotStored(j.key)
}

func TestOutcomes(t *testing.T) {
	g := attach(t, setup{})
	for _, c := range []struct{ reported, outcome, state, code string }{
		{"none", "no_change", "succeeded", ""},
		{"tests_failed", "failed", "failed", "tests_failed"},
		{"made_up", "failed", "failed", "unknown"},
		{"cancelled", "failed", "failed", "agent_cancelled"},
		{"none", "cancelled", "cancelled", "cancelled"},
		{"none", "made_up", "failed", "agent_crashed"},
	} {
		id, j := g.begin()
		j.emit("job.event", `"state":"running","errorCode":"`+c.reported+`"`)
		j.finish(c.outcome)
		want(t, g.waitForEnd(id), "state", c.state, "error.code", c.code)
	}
}

func TestRunsQueueInOrderBehindAnApproval(t *testing.T) {
	g := attach(t, setup{})
	first, j := g.begin()
	j.ask("a1", j.id)
	j.emit("job.event", `"state":"waiting_approval"`)
	approval := g.waitForApproval()
	ids := []string{g.submit("0"), g.submit("1"), g.submit("2")}
	expect.Equal(t, "deciding", g.decide(approval, "approved"), 200)
	next(t, j.decisions)
	for i, id := range ids {
		want(t, g.get("/api/runs/"+id), "state", "queued")
		expect.Equal(t, fmt.Sprint("jobs taken before ", i), len(g.agent.taken), 0)
	}
	j.finish("no_change")
	for i := range ids {
		j = next(t, g.agent.taken)
		want(t, j.body, "request.text", i)
		j.finish("no_change")
	}
	for _, id := range append(ids, first) {
		want(t, g.waitForEnd(id), "state", "succeeded")
	}
}

// refuseAsBusy makes the agent refuse jobs, and sends a signal each time it has.
func (g *fixture) refuseAsBusy() <-chan bool {
	refused := make(chan bool, 256)
	g.agent.override(postJob, func(w http.ResponseWriter, r *http.Request) {
		reply(409, `{"error":"busy"}`)(w, r)
		refused <- true
	})
	return refused
}

func TestBusyMeansWait(t *testing.T) {
	g := attach(t, setup{})
	refused := g.refuseAsBusy()
	id := g.submit("dropped")
	next(t, refused)
	next(t, refused)
	g.cancel(id)
	want(t, g.waitForEnd(id), "state", "cancelled")

	refused = g.refuseAsBusy()
	id = g.submit("kept")
	next(t, refused)
	g.agent.override(postJob, nil)
	next(t, g.agent.taken).finish("no_change")
	want(t, g.waitForEnd(id), "state", "succeeded")
}

func TestRefusalsFailTheRun(t *testing.T) {
	g := attach(t, setup{})
	for _, c := range []struct {
		status              int
		body, code, message string
	}{
		{400, `{"error":"invalid","field":"llm.alias"}`, "invalid", "~in llm.alias"},
		{401, `{"error":"unauthorized"}`, "unauthorized", "~401"},
		{403, `{"error":"tenant_mismatch"}`, "tenant_mismatch", "~403"},
		{404, `{"error":"not_found"}`, "not_found", "~404"},
		{422, `{"error":"unsupported_kind"}`, "unsupported_kind", "~422"},
		{400, `{"error":"cancelled"}`, "agent_cancelled", "~400"},
		{500, `{"error":"free text","field":"free text"}`, "refused", "~500"},
	} {
		g.agent.override(postJob, reply(c.status, c.body))
		want(t, g.waitForEnd(g.submit("go")), "state", "failed", "error.code", c.code, "error.message", c.message)
	}
	g.wantNotStored("free text")
}

func TestBrokenStreamIsReopened(t *testing.T) {
	g := attach(t, setup{})
	id, j := g.begin()
	for _, state := range []string{"running", "failed", "running", "succeeded"} {
		j.emit("job.event", `"state":"`+state+`"`)
		j.change(func() { j.breaks = 1 })
		reinstest.Until(t, "the stream has broken", func() (broke bool) {
			j.change(func() { broke = j.breaks == 0 })
			return broke
		})
	}
	j.finish("no_change")
	want(t, g.waitForEnd(id), "state", "succeeded")
	want(t, g.events(id, "job"), "#.state", `["running","failed","running","succeeded"]`)
}

func TestLostJobIsToldToStop(t *testing.T) {
	g := attach(t, setup{agent: "budget: {timeout: 20s}"})
	for _, stream := range []http.HandlerFunc{
		reply(404, `{"error":"unknown_job"}`),
		reply(500, `{"error":"oops"}`),
		func(w http.ResponseWriter, _ *http.Request) { // always breaks before the result
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		},
	} {
		g.agent.override(getEvents, stream)
		id, j := g.begin()
		j.finish("no_change")
		want(t, g.waitForEnd(id), "state", "failed", "error.code", "agent_crashed")
		expect.Equal(t, "cancels", len(j.cancels), 1)
		for len(j.cancels) > 0 {
			<-j.cancels
		}
	}
}

func TestProgressIsCoalescedAndStatesAreNot(t *testing.T) {
	g := attach(t, setup{})
	id, j := g.begin()
	const steps = 1000
	for i := range steps {
		j.emit("job.event", fmt.Sprintf(`"state":"running","iteration":%d`, i+1))
	}
	for _, state := range []string{"failed", "running", "succeeded"} {
		j.emit("job.event", `"state":"`+state+`"`)
	}
	j.finish("no_change")
	g.waitForEnd(id)
	events := g.events(id, "job")
	want(t, events, "0.iteration", 1, "@reverse.3.iteration", steps, "@reverse.[2.state,1.state,0.state]", `["failed","running","succeeded"]`)
	if n := events.Get("#").Int(); n >= steps {
		t.Errorf("%d events were stored", n)
	}
}

func TestCancelAndTimeout(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ settings, reason, state string }{
		"answered":   {"cancel_grace: 1h", "cancelled", "cancelled"},
		"unanswered": {"cancel_grace: 1s", "cancelled", "cancelled"},
		"timeout":    {"cancel_grace: 1h, budget: {timeout: 2s}", "timeout", "failed"},
	} {
		t.Run(name, func(t *testing.T) {
			g := attach(t, setup{agent: c.settings})
			id, j := g.begin()
			if name != "timeout" {
				g.cancel(id)
			}
			want(t, next(t, j.cancels), "reason", c.reason)
			g.call("GET /v1/models", "", "X-Api-Key", j.key).want(t, 401)
			if name != "unanswered" {
				j.finish("cancelled")
			}
			want(t, g.waitForEnd(id), "state", c.state, "error.code", c.reason)
		})
	}
}

func TestAttachedJobCutOffByARestart(t *testing.T) {
	g := attach(t, setup{})
	id, j := g.begin()
	queued := g.submit("next")
	g.Kill()
	g.Start()
	want(t, next(t, j.cancels), "reason", "interrupted")
	j.finish("cancelled")
	want(t, g.waitForEnd(id), "state", "failed", "error.code", "interrupted")
	second := next(t, g.agent.taken)
	want(t, second.body, "request.text", "next", "tenantId", gjson.Get(j.body.Raw, "tenantId").Str)
	g.call("GET /v1/models", "", "X-Api-Key", j.key).want(t, 401)
	second.finish("no_change")
	want(t, g.waitForEnd(queued), "state", "succeeded")
}
