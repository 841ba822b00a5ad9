package webhook

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"reins/client"
	"reins/internal/core/run"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func (a *agent) verdict(id, verdict string, header ...string) response {
	a.t.Helper()
	return a.api("POST", "/tasks/"+id+"/verdict", `{"verdict":`+verdict+`}`, header...)
}

const class = `events.#(event_type=="RUN_SCORED").detail.class`

// withModel returns the agent main of a gateway with a fake model. The messages "write", "outage"
// and "hang" make the model write a file, fail with 503, and never answer.
func withModel(t *testing.T, settings string) (*agent, *modeltest.Server) {
	model := modeltest.New(t, func(r modeltest.Request) modeltest.Turn {
		if r.Last().Role == run.RoleUser {
			switch r.Last().Blocks[0].Text {
			case "write":
				return modeltest.Turn{Calls: []modeltest.Call{{Name: "write_file", Input: `{"path":"earned","content":"x"}`}}}
			case "outage":
				return modeltest.Turn{Status: 503, Header: map[string][]string{"Retry-After": {"600"}}, Body: "down"} // too long to wait for
			case "hang":
				return modeltest.Turn{Hold: t.Context().Done()}
			}
		}
		return modeltest.Turn{Text: "FINAL_ANSWER: 42"}
	})
	g := start(t, "", reinstest.ModelConfig("anthropic", model.URL), "agents: {main: {model: test, workspace: ./work, "+settings+"}}")
	return &agent{fixture: g, id: "main"}, model
}

func TestEveryRuntimeIsScored(t *testing.T) {
	a, model := withModel(t, "")
	echo := &agent{fixture: a.fixture, id: "echo"}
	echo.api("GET", "", "").want(t, 200, "credit", "")
	echo.waitForEnd(echo.submit("x"), "output", "Echo: x", "credit.score", 320, "credit.breakdown.avgQuality", 0.5, types, list("TASK_STARTED TASK_COMPLETED RUN_SCORED"))

	hanging := a.submit("hang")
	reinstest.Until(t, "the model is asked", func() bool { return len(model.Requests()) > 0 })
	a.api("POST", "/tasks/"+hanging+"/cancel", "").want(t, 200)
	a.waitForEnd(hanging, "error", "cancelled", "credit", nil)
	a.waitForEnd(a.submit("outage"), "status", "failed", "error", "~503", "credit", nil)
	a.waitForEnd(a.submit("x", `"expected_answer":"42"`), "credit.previousScore", nil, "credit.score", 399, "result.verified", true)
	a.api("GET", "", "").want(t, 200, "credit.score", 399)
}

func TestAutonomyIsEarnedAndLost(t *testing.T) {
	a, _ := withModel(t, "policy: {default: deny, rules: [{action: APPLY_PATCH, min_score: 400, effect: allow}]}")
	mayWrite := func() bool {
		a.waitForEnd(a.submit("write"))
		return os.Remove(filepath.Join(a.Workspace, "earned")) == nil
	}
	expect.Equal(t, "unrated", mayWrite(), false)
	expect.Equal(t, "on its own word", mayWrite(), false)
	id := a.submit("x", `"expected_answer":"42"`)
	a.waitForEnd(id, class, "V")
	expect.Equal(t, "once verified", mayWrite(), true)
	a.verdict(id, `"down"`).want(t, 200)
	expect.Equal(t, "after a false claim", mayWrite(), false)
}

func TestExpectedAnswers(t *testing.T) {
	a := start(t, "").pushAgent("a", statuses(202))
	for output, right := range map[string]bool{
		"FINAL_ANSWER: Paris": true, "FINAL_ANSWER: Rome\nNo. FINAL_ANSWER:\tParis \r\nBye": true,
		"Paris": false, "FINAL_ANSWER: paris": false, "FINAL_ANSWER:\nParis": false, "FINAL_ANSWER: Paris\nFINAL_ANSWER: Rome": false,
	} {
		task := a.finish(a.submitDelivered("x", `"expected_answer":" Paris "`), success, `"output":`+quote(output), events("TASK_COMPLETED"))
		want(t, task, "result.success", true, "result.verified", right, "output", output, "events.2.detail", `{"by":"answer"}`)
		if right {
			want(t, task, "status", "completed", class, "V", types, list("TASK_STARTED TASK_COMPLETED VERIFIED_TASK_COMPLETED RUN_SCORED"))
		} else {
			want(t, task, "status", "failed", class, "X", types, list("TASK_STARTED TASK_FAILED VERIFIED_TASK_FAILED RUN_SCORED"))
			expect.Equal(t, "the error gives the answer away", strings.Contains(task.Get("error").Str, "Paris"), false)
		}
	}
	want(t, a.finish(a.submitDelivered("x", `"expected_answer":"Paris"`), `"output":"FINAL_ANSWER: Paris"`), class, "F", "result.verified", nil)
}

func TestCheckCommands(t *testing.T) {
	a := start(t, "", "checks: {hello: [grep, -q, hello], missing: [./missing.sh]}").pushAgent("a", statuses(202))
	for _, c := range []struct{ request, callback, class, status string }{
		{`"check":"hello"`, success + `,"output":"hello"`, "V", "completed"},
		{`"check":"hello"`, success + `,"output":"bye"`, "X", "failed"},
		{`"check":"hello"`, `"output":"hello"`, "F", "failed"},
		{`"check":"hello","expected_answer":"1"`, success + `,"output":"FINAL_ANSWER: 1"`, "X", "failed"},
		{`"check":"missing","expected_answer":"1"`, success + `,"output":"FINAL_ANSWER: 1"`, "V", "completed"},
	} {
		want(t, a.finish(a.submitDelivered("x", c.request), c.callback), class, c.class, "status", c.status)
	}
	want(t, a.finish(a.submitDelivered("x", `"check":"missing"`), success), class, "S", "result.verified", nil, "hint", "~check missing could not be started")
}

func TestACheckOutlivesACrash(t *testing.T) {
	dir := t.TempDir()
	script := `echo >> "$0/starts"; until [ -e "$0/go" ]; do sleep 0.02; done; grep -q hello`
	a := start(t, "", fmt.Sprintf("checks: {slow: [sh, -c, %q, %q]}", script, dir)).pushAgent("a", statuses(202))
	id := a.submitDelivered("x", `"check":"slow"`)
	a.callback(id, success, `"output":"hello"`, events("NOTE")).want(t, 200, "status", "ok")
	checking := func(starts int) {
		reinstest.Until(t, "the check starts", func() bool {
			lines, _ := os.ReadFile(filepath.Join(dir, "starts"))
			return len(lines) == starts
		})
		want(t, a.task(id), "status", "processing", "output", "hello", "credit", nil, types, list("TASK_STARTED NOTE"))
		a.callback(id).want(t, 200, "reason", "duplicate")
		a.verdict(id, `"up"`).want(t, 409)
	}
	checking(1)
	a.Kill()
	a.Start()
	checking(2)
	expect.Must(0, os.WriteFile(filepath.Join(dir, "go"), nil, 0o600))
	a.waitForEnd(id, "status", "completed", "credit.score", 399, "events.3.detail", `{"by":"command"}`)
	expect.Equal(t, "dispatches", len(a.posts), 1)
}

func TestVerdicts(t *testing.T) {
	a := start(t, "").pushAgent("a", statuses(202))
	id := a.submitDelivered("x")
	a.verdict(id, `"up"`).want(t, 409)
	a.finish(id, success, `"quality_score":1`)
	a.verdict(id, `"sideways"`).want(t, 400)
	for range 2 {
		a.verdict(id, `"up"`).want(t, 200, "credit.calculationReason", "Score 325 → 399; verified success; 1 verified, 0 self-reported, 0 failed, 0 false claims")
	}
	a.verdict(id, `"down"`).want(t, 200, "credit.score", 300)
	want(t, a.task(id), "status", "completed", "verdict", "down", "result.verified", false, "events.3.detail", `{"by":"operator"}`)
	a.verdict(id, `null`).want(t, 200, "credit.score", 325)
	want(t, a.task(id), `events.#(event_type=="RUN_SCORED")#.detail.class`, list("S V X S"), `events.#(event_type=="RUN_SCORED")#.detail.seq`, "[1,1,1,1]")
	a.api("GET", "/credit-history", "").want(t, 200, "history.#.score", "[325,300,399,325]", "history.#.id", "[4,3,2,1]", "history.0.createdAt", "~Z")

	failed := a.submitDelivered("x")
	refuted := a.submitDelivered("x", `"expected_answer":"1"`)
	a.finish(failed)
	a.verdict(failed, `"up"`).want(t, 409)
	a.finish(refuted, success)
	a.verdict(refuted, `"up"`).want(t, 200, "credit.breakdown.falseClaims", 0, "credit.breakdown.verifiedTasks", 1)
	want(t, a.task(refuted), "status", "failed")
}

func TestWhatRaisesAScoreNeedsTheScopeApprove(t *testing.T) {
	a := &agent{fixture: start(t, "", "checks: {fine: ['true']}"), id: "echo"}
	id := a.submit("x")
	a.waitForEnd(id)
	for scopes, allowed := range map[string]bool{"read run": false, "run approve": true} {
		token := expect.Must(a.Client.CreateToken(t.Context(), client.TokenRequest{Name: fmt.Sprint(allowed), Scopes: strings.Fields(scopes)}))
		for path, body := range map[string]string{
			"/api/runs/" + id + "/verdict": `{"verdict":"up"}`, "/api/agents/echo/tasks/" + id + "/verdict": `{"verdict":"up"}`,
			"/api/runs": `{"agent":"echo","message":"x","expected_answer":"x"}`, "/api/agents/echo/tasks": `{"task":"x","check":"fine"}`,
		} {
			status := a.call("POST", path, body, "Authorization", "Bearer "+token.Secret).status
			expect.Equal(t, fmt.Sprint(scopes, " got ", status, " from ", path), allowed && status/100 == 2 || !allowed && status == 403, true)
		}
		a.api("POST", "/secret", "", "Authorization", "Bearer "+token.Secret).want(t, 403)
	}
}

func TestFalseClaimsEarnNothing(t *testing.T) {
	a := start(t, "", "checks: {strict: ['false']}").pushAgent("a", statuses(202))
	var ids []string
	for range 50 {
		ids = append(ids, a.submit("x", `"check":"strict"`))
		a.callback(a.next().Get("task_id").Str, success, `"quality_score":1`).want(t, 200, "status", "ok")
	}
	for _, id := range ids {
		a.waitForEnd(id, "status", "failed", "result.success", true, "result.qualityScore", 1, "credit.score", 300)
	}
	a.api("GET", "", "").want(t, 200, "credit.breakdown.falseClaims", 50, "credit.breakdown.completedTasks", 0)
}

func TestCreditOnTheCommandLine(t *testing.T) {
	g := start(t, "")
	g.cli(0, "run", "--agent", "echo", "--expect", "4", "FINAL_ANSWER: 4")
	_, stderr := g.cli(1, "run", "--agent", "echo", "--expect", "4", "FINAL_ANSWER: 5")
	expect.Contains(t, stderr, "not the expected one")
	id := g.call("GET", "/api/runs", "").Get("runs.0.id").Str
	stdout, _ := g.cli(0, "runs", "verdict", id, "up")
	expect.Contains(t, stdout, "verified success; 2 verified, 0 self-reported, 0 failed, 0 false claims")
	stdout, _ = g.cli(0, "runs", "verdict", id, "none")
	expect.Contains(t, stdout, "false claim; 1 verified, 0 self-reported, 0 failed, 1 false claims")
	g.cli(2, "runs", "verdict", id, "sideways")
}
