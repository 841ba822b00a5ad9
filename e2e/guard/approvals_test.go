package guard

import (
	"fmt"
	"strings"
	"testing"

	"reins/client"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

// appendLine is a message that makes the agent append a line to the file n, so that tests can count
// executions.
var appendLine = callsMessage(shell("echo once >> n"))

func (g *fixture) state(a client.Approval) string {
	return expect.Must(g.Client.Approval(g.t.Context(), a.ID)).State
}

func TestEveryPartOfALineIsEvaluated(t *testing.T) {
	g := start(t, setup{agent: unconfined + `, policy: {rules: [{action: RUN_SHELL_FREEFORM, command: "echo *", effect: allow}]}`})
	expect.Equal(t, "the allowed line", g.callTool(shell("echo a")), "a\n")
	for _, line := range []string{"echo a && touch m", "echo $(touch m)", "echo `touch m`", "echo a > m", "echo a\ntouch m", "echo a | tee m"} {
		id := g.submit(callsMessage(shell(line)))
		a := g.waitForApproval(id)
		expect.Equal(t, "the summary", a.Summary, line)
		g.decide(a, "denied")
		g.waitForEnd(id, "")
		expect.Contains(t, g.results()[0], "a person denied this")
	}
	expect.Equal(t, "m", g.file("m"), absent)
}

func TestStandingApproval(t *testing.T) {
	g := start(t, setup{agent: unconfined})
	always := func(line string) (client.Approval, string) {
		id := g.submit(callsMessage(shell(line)))
		a := g.waitForApproval(id)
		out := g.cli(0, "approvals", "approve", "--always", a.ID)
		g.waitForEnd(id, "")
		return a, out
	}
	asks := func(agent, line string) {
		t.Helper()
		id := expect.Must(g.Client.Submit(t.Context(), client.RunRequest{Agent: agent, Message: callsMessage(shell(line))})).ID
		g.waitForApproval(id)
		g.cancel(id)
	}
	a, _ := always("sh -c 'echo a'")
	g.Stop()
	g.Start()
	expect.Equal(t, "the same line", g.callTool(shell("sh -c 'echo a'")), "a\n")
	asks("main", "sh -c 'touch m'")
	asks("other", "sh -c 'echo a'")

	bare, out := always("sh")
	expect.Contains(t, out, "approved only once")
	asks("main", "sh")
	standing := g.cli(0, "approvals", "list", "--state", "standing")
	expect.Contains(t, standing, a.ID)
	expect.Lacks(t, standing, bare.ID)

	g.cli(0, "approvals", "revoke", a.ID)
	asks("main", "sh -c 'echo a'")
	expect.Contains(t, g.cli(1, "approvals", "revoke", a.ID), "nothing to revoke")
	expect.Equal(t, "m", g.file("m"), absent)
}

func TestDecidingByRESTCLIAndRPC(t *testing.T) {
	t.Parallel()
	for name, decide := range map[string]func(g *fixture, id string, yes bool) (ok bool){
		"rest": func(g *fixture, id string, yes bool) bool {
			status, _ := g.HTTP("POST", "/api/approvals/"+id, fmt.Sprintf(`{"decision":%q}`, map[bool]string{true: "approved", false: "denied"}[yes]))
			return status == 200
		},
		"cli": func(g *fixture, id string, yes bool) bool {
			_, _, exit := g.CLI("approvals", map[bool]string{true: "approve", false: "deny"}[yes], id)
			return exit == 0
		},
		"rpc": func(g *fixture, id string, yes bool) bool {
			params := fmt.Sprintf(`{"id":%q,"decision":%q}`, id, map[bool]string{true: "allow-once", false: "deny"}[yes])
			return g.Dial("").Call("exec.approval.resolve", params).Get("ok").Bool()
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := start(t, setup{agent: unconfined})
			rpc := g.Dial("")
			for _, yes := range []bool{true, false} {
				id := g.submit(appendLine)
				a := g.waitForApproval(id)
				expect.Equal(t, "the run", expect.Must(g.Client.Run(t.Context(), id)).State, client.WaitingApproval)
				expect.Equal(t, "the event", rpc.Event("exec.approval.requested", "id", a.ID).Get("request.command").Str, "echo once >> n")
				expect.Contains(t, rpc.Call("exec.approval.list", "").Raw, a.ID)
				expect.Contains(t, g.cli(0, "approvals"), a.ID, "echo once")
				expect.Equal(t, "the decision is taken", decide(g, a.ID, yes), true)
				expect.Equal(t, "a second is taken", decide(g, a.ID, !yes), false)
				expect.Equal(t, "the event says yes", rpc.Event("exec.approval.resolved", "id", a.ID).Get("decision").Str == "allow-once", yes)
				g.waitForEnd(id, "")
				expect.Equal(t, "n", g.file("n"), "once\n")
			}
			expect.Equal(t, "an unknown id is taken", decide(g, "nothing", true), false)
		})
	}
}

func TestClientAsksForItself(t *testing.T) {
	g := start(t, setup{})
	rpc := g.Dial("")
	request := rpc.Send("exec.approval.request", `{"id":"mine","command":"make","cwd":"/src"}`)
	expect.Equal(t, "the summary", rpc.Event("exec.approval.requested").Get("request.command").Str, "make\n\nin /src")
	rpc.Call("exec.approval.resolve", `{"id":"mine","decision":"allow-always"}`)
	expect.Equal(t, "the decision", rpc.Response(request).Get("payload.decision").Str, "allow-once")
	expect.Contains(t, rpc.Call("exec.approval.request", `{"id":"mine","command":"ls"}`).Raw, "is taken")
	expect.Equal(t, "with no answer", rpc.Call("exec.approval.request", `{"command":"ls","timeoutMs":1}`).Get("payload.decision").Str, "deny")
}

func TestOnlyApproversDecideOrSeeSummaries(t *testing.T) {
	g := start(t, setup{agent: unconfined})
	token := func(scopes ...string) string {
		return expect.Must(g.Client.CreateToken(t.Context(), client.TokenRequest{Name: scopes[0] + "r", Scopes: scopes})).Secret
	}
	user, approver := token("read", "run"), token("approve")
	rpc := g.Dial(reinstest.Connect(4, user, ""))
	id := g.submit(callsMessage(shell("true private-words")))
	a := g.waitForApproval(id)
	for _, route := range []string{"POST /" + a.ID, "POST /" + a.ID + "/revoke", "GET /" + a.ID, "GET "} {
		method, path, _ := strings.Cut(route, " ")
		status, _ := g.HTTP(method, "/api/approvals"+path, `{"decision":"approved"}`, "Authorization", "Bearer "+user)
		expect.Equal(t, route, status, 403)
	}
	for _, method := range []string{"resolve", "list", "request"} {
		expect.Equal(t, method, rpc.Call("exec.approval."+method, `{"id":"`+a.ID+`","decision":"allow-once"}`).Get("ok").Bool(), false)
	}
	expect.Equal(t, "the state", g.state(a), "pending")
	_, body := g.HTTP("POST", "/api/approvals/"+a.ID, `{"decision":"approved"}`, "Authorization", "Bearer "+approver)
	expect.Contains(t, body, `"decided_by":"approver"`)
	g.waitForEnd(id, "")

	rpc.Call("health", "")
	for _, frame := range rpc.Frames {
		expect.Lacks(t, frame.Get("event").Str, "exec.approval")
	}
	steps := 0
	for event, err := range g.Client.Follow(t.Context(), id, 0) {
		if expect.Must(event, err).Stream == client.StreamApproval {
			expect.Lacks(t, string(event.Data), "private-words")
			steps++
		}
	}
	expect.Equal(t, "approval events", steps, 2)
	audit := g.cli(0, "audit", "--json")
	expect.Contains(t, audit, a.RequestHash, `"requested"`, `"approved"`, `"actor": "approver"`)
	g.Stop()
	expect.Lacks(t, audit+g.Log(), "private-words")
}

func TestExpiryIsADenial(t *testing.T) {
	g := start(t, setup{agent: unconfined, yaml: "approvals: {timeout: 200ms}"})
	id := g.submit(appendLine)
	b := g.waitForApproval(id)
	g.waitForEnd(id, "")
	expect.Contains(t, g.results()[0], "nobody approved this in time")

	g.Stop()
	g.write("../reins.yaml", strings.Replace(g.file("../reins.yaml"), "200ms", "10m", 1))
	g.Start()
	c := g.waitForApproval(g.submit(appendLine))
	status, body := g.HTTP("POST", "/api/approvals/"+b.ID, `{"decision":"approved"}`)
	expect.Equal(t, "a late decision", status, 409)
	expect.Contains(t, body, "expired")
	expect.Equal(t, "the next approval", g.state(c), "pending")
	expect.Equal(t, "n", g.file("n"), absent)
}

func TestCancelWithdrawsAnApproval(t *testing.T) {
	g := start(t, setup{agent: unconfined})
	id := g.submit(appendLine)
	a := g.waitForApproval(id)
	g.cancel(id)
	expect.Contains(t, g.cli(1, "approvals", "approve", a.ID), "expired")
	g.say("hi")
	expect.Equal(t, "n", g.file("n"), absent)
}

func TestApprovalAcrossARestart(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*fixture){"SIGTERM": (*fixture).Stop, "SIGKILL": (*fixture).Kill} {
		t.Run(name+" while pending", func(t *testing.T) {
			g := start(t, setup{agent: unconfined})
			id := g.submit(appendLine)
			a := g.waitForApproval(id)
			stop(g)
			g.Start()
			g.decide(a, "approved")
			g.waitForEnd(id, "")
			expect.Equal(t, "n", g.file("n"), "once\n")
			expect.Equal(t, "approvals", len(expect.Must(g.Client.Approvals(t.Context(), client.ApprovalQuery{})).Approvals), 1)
			expect.Equal(t, "requests", len(g.model.Requests()), 2)
		})
		t.Run(name+" just after approving", func(t *testing.T) {
			g := start(t, setup{agent: unconfined})
			id := g.submit(appendLine)
			g.decide(g.waitForApproval(id), "approved")
			stop(g)
			g.Start()
			g.waitForEnd(id, "")
			if n := g.file("n"); n != "once\n" { // it was stopped as the command began
				expect.Equal(t, "n", strings.TrimPrefix(n, absent), "")
				expect.Contains(t, g.results()[0], "outcome is unknown")
			}
		})
		t.Run(name+" during the command", func(t *testing.T) {
			g := start(t, setup{agent: unconfined, yaml: "limits: {drain: 10ms}"})
			id := g.submit(callsMessage(shell("echo once >> n; sleep 100")))
			g.decide(g.waitForApproval(id), "approved")
			reinstest.Until(t, "it runs", func() bool { return g.file("n") == "once\n" })
			stop(g)
			g.Start()
			g.waitForEnd(id, "")
			expect.Contains(t, g.results()[0], "outcome is unknown")
			expect.Equal(t, "n", g.file("n"), "once\n")
		})
	}
}

func TestDeniedFilesStayUnread(t *testing.T) {
	g := start(t, setup{agent: unconfined + `, policy: {default: allow, rules: [{action: READ_FILE, path: "private/**", effect: deny}]}`})
	g.write("private/a", "needle hidden")
	g.write("b", "needle shown")
	g.callTool(shell("ln -s private/a link; ln -s private folder"))
	expect.Contains(t, g.callTool(call("search_files", "pattern", "needle")), "b:1: needle shown\n[files not searched")
	for _, path := range []string{"private/a", "link", "folder/a", "x/../private/a", g.Workspace + "/private/a"} {
		expect.Contains(t, g.callTool(read(path)), "policy denies")
		expect.Contains(t, g.callTool(call("search_files", "pattern", "needle", "path", path)), "policy denies")
	}
	g.callTool(call("search_files", "pattern", "needle", "path", "folder"))
	expect.Lacks(t, g.lastRequest().Body, "needle hidden")
}
