package runner

import (
	"encoding/base64"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"reins/client"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

const touch = `run_command {"command":"echo once >> ran.log"}`

// askAboutCommands is the agent's setting that puts every command to a person.
const askAboutCommands = "policy: {rules: [{action: RUN_SHELL_FREEFORM, effect: ask}]}"

func TestTheBuiltInAgentWorksOnTheRunnersFiles(t *testing.T) {
	g, m, model := newPair(t, toolCallingModel, "instructions: Be brief.", workspaceKeys(), "full")
	expect.OK(t, os.WriteFile(filepath.Join(m.Workspace, "notes"), []byte("only here"), 0o600))
	first, err := g.Client.Submit(t.Context(), client.RunRequest{Message: `read_file {"path":"notes"}`, SessionKey: "talk", ExpectedAnswer: "7"})
	expect.OK(t, err)
	expect.Equal(t, "with no runner", g.get(first.ID).State, client.Queued)
	m.start()
	r := g.waitForEnd(first.ID)
	expect.Contains(t, outcome(r), "succeeded: got ", "only here")
	expect.Contains(t, g.events(r.ID), "Working.", `"read_file"`)
	expect.Contains(t, model.Requests()[0].System, "Be brief.")
	expect.Equal(t, "usage", fmt.Sprint(r.Model, r.Usage.InputTokens, r.Usage.OutputTokens), "{fake test-model} 24 10")
	expect.Equal(t, "scored", r.Credit != nil, true)
	expect.Equal(t, "runner", r.Runner, "box")

	file := client.Attachment{Name: "a.txt", MIME: "text/plain", DataBase64: base64.StdEncoding.EncodeToString([]byte("attached words"))}
	g.Run(client.RunRequest{Message: "and this?", SessionKey: "talk", Attachments: []client.Attachment{file}})
	expect.Contains(t, string(model.Requests()[2].Body), "only here", "a.txt")
	_, transcript := g.HTTP("GET", "/api/sessions/agent:main:talk/messages", "")
	expect.Equal(t, "replies in the transcript: "+transcript, strings.Count(transcript, `"assistant"`), 3)

	_, err = g.Client.ResetSession(t.Context(), "agent:main:talk")
	expect.OK(t, err)
	g.Run(client.RunRequest{Message: "anew", SessionKey: "talk"})
	expect.Lacks(t, string(model.Requests()[3].Body), "only here")
}

func TestTheRunnerSaysWhatRunsAndWhere(t *testing.T) {
	g, m, _ := newPair(t, toolCallingModel, "runtime: command, command: [touch, gateways], env: {WHO: gateway}",
		`runtime: command, command: [sh, -c, 'echo "$WHO heard $(cat)"'], env: {WHO: runner}, `+workspaceKeys(), "full")
	m.start()
	expect.Contains(t, outcome(g.run("hello")), "succeeded: runner heard hello")
	expect.Lacks(t, onDisk(t, m.Workspace)+onDisk(t, g.Workspace), "gateways")

	_, err := g.Client.CreateAgent(t.Context(), client.Agent{ID: "other", Runner: "box"})
	expect.OK(t, err)
	expect.Contains(t, outcome(g.waitForEnd(g.submit("other", "hello"))), `agent_unavailable: the runner's config has no agent "other"`)
	seen := g.waitForRunner("box", "connected")
	expect.Equal(t, "agents", fmt.Sprint(seen.Agents, seen.Offers, seen.Share), "[main other] [main]full")
}

func TestAnApprovalOutlivesBothSidesAndRunsOnce(t *testing.T) {
	g, m, _ := newPair(t, toolCallingModel, askAboutCommands, workspaceKeys(), "full")
	m.start()
	id := g.submit("main", touch)
	asked := g.waitForApproval(id)
	expect.Contains(t, asked.Summary, "echo once")
	expect.Equal(t, "runner", asked.Runner, "box")
	expect.Equal(t, "state", g.get(id).State, client.WaitingApproval)
	g.Kill()
	m.kill()
	g.Start()
	expect.Equal(t, "the approval", g.waitForApproval(id).ID, asked.ID)
	g.decide(asked, "approved")
	g.Kill()
	m.start()
	g.Start()
	expect.Equal(t, "state", g.waitForEnd(id).State, client.Succeeded)

	id = g.submit("main", touch)
	g.decide(g.waitForApproval(id), "denied")
	expect.Contains(t, g.waitForEnd(id).Output, "denied")
	expect.Equal(t, "commands run", m.read("ran.log"), "once\n")
	verdict, _, status := g.CLI("audit", "verify")
	expect.Equal(t, verdict, status, 0)
}

func TestTheGatewaysPolicyDecidesAndTheRunnersCanOnlyTighten(t *testing.T) {
	g, m, _ := newPair(t, toolCallingModel, `policy: {default: deny, rules: [{action: RUN_SHELL_FREEFORM, command: "touch *", effect: allow}]}`,
		workspaceKeys()+`, policy: {default: allow, rules: [{action: RUN_SHELL_FREEFORM, command: "touch kept", effect: deny}]}`, "full")
	m.start()
	for _, command := range []string{"touch allowed", "mkdir refused", "touch kept"} {
		g.run(`run_command {"command":"` + command + `"}`)
	}
	made, _ := filepath.Glob(filepath.Join(m.Workspace, "[akr]*"))
	expect.Equal(t, "what was made", strings.Join(made, " "), filepath.Join(m.Workspace, "allowed"))
}

func TestAPolicyCheckWaitsForTheLinkAndThenFailsClosed(t *testing.T) {
	t.Parallel()
	g := newGateway(t, "agents:\n  main: {runner: box, runtime: job, policy: {rules: [{action: DEPLOY, effect: allow}]}}")
	m := g.add("box", fmt.Sprintf("approvals: {timeout: 3s}\n%sagents:\n  main: {model: test, %s}", reinstest.ModelConfig("anthropic", modeltest.New(t, toolCallingModel).URL), fakeAgentKeys("job")))
	lost := 0
	p := m.useProxy(func(_ bool, message []byte) [][]byte {
		if strings.Contains(string(message), `{"type":"policy.check"`) {
			lost++
			if lost != 2 {
				return [][]byte{nil}
			}
		}
		return [][]byte{message}
	})
	m.start()
	g.run("check")
	expect.Contains(t, m.read("responses.log"), `"decision":"allow"`)
	id := g.submit("main", "check")
	reinstest.Until(t, "the agent is refused", func() bool { return strings.Contains(m.read("responses.log"), `"decision":"deny"`) })
	p.set(nil)
	expect.Equal(t, "state", g.waitForEnd(id).State, client.Succeeded)
}

func TestACancelReachesTheRunnerNowOrLater(t *testing.T) {
	g, m, model := newPair(t, func(modeltest.Request) modeltest.Turn {
		return modeltest.Turn{Text: "thinking", Hold: make(chan struct{})}
	}, "budget: {usd: 0.5}", workspaceKeys(), "metadata")
	p := m.useProxy(nil)
	m.start()
	for i, linked := range []bool{true, false} {
		id := g.submit("main", "hello")
		reinstest.Until(t, "the model is called", func() bool { return len(model.Requests()) > i })
		if !linked {
			p.set(cut)
		}
		_, err := g.Client.Cancel(t.Context(), id)
		expect.OK(t, err)
		expect.Equal(t, "state", g.waitForEnd(id).State, client.Cancelled)
		p.set(nil)
		next(t, model.Requests()[i].Context.Done())
		m.waitForRecord(id, "cancelled")
		// What the runner could not report is charged in full.
		expect.Equal(t, fmt.Sprint("a whole allowance is in ", g.spent()), g.spent() >= 0.5, !linked)
	}
}

func TestARunTimesOutOnTheRunner(t *testing.T) {
	g, m, _ := newPair(t, func(modeltest.Request) modeltest.Turn { return modeltest.Turn{Hold: make(chan struct{})} }, "budget: {timeout: 300ms}", workspaceKeys(), "metadata")
	m.start()
	expect.Contains(t, outcome(g.run("hello")), "failed timeout")
}

func TestADailyBudgetHoldsAcrossRunners(t *testing.T) {
	t.Parallel()
	// Each call costs a cent, and the daily budget covers five.
	model := modeltest.New(t, func(modeltest.Request) modeltest.Turn { return modeltest.Turn{Text: "ok", OutputTokens: 1000} })
	g := newGateway(t, "")
	config := strings.Replace(reinstest.ModelConfig("anthropic", model.URL), "{input: 1, output: 1}", "{input: 0, output: 10}", 1) + "agents:\n  rover: {model: test}"
	g.add("one", config).start()
	g.add("two", config).start()
	_, err := g.Client.CreateAgent(t.Context(), client.Agent{ID: "rover", Runner: "one", Budget: client.Budget{USD: new(0.02), DailyUSD: new(0.055)}})
	expect.OK(t, err)
	ends := map[string]int{}
	for _, runner := range []string{"one", "two"} {
		_, err := g.Client.UpdateAgent(t.Context(), "rover", fmt.Appendf(nil, `{"runner":%q}`, runner))
		expect.OK(t, err)
		for _, id := range []string{g.submit("rover", "a"), g.submit("rover", "b"), g.submit("rover", "c"), g.submit("rover", "d")} {
			end, _, _ := strings.Cut(outcome(g.waitForEnd(id)), ":")
			ends[end]++
		}
	}
	expect.Equal(t, "how they ended", fmt.Sprint(ends), "map[failed budget_exceeded:3 succeeded:5]")
	expect.Equal(t, "cents spent", math.Round(g.spent()*100), 5)
	expect.Equal(t, "model calls", len(model.Requests()), 5)
}

func TestAReplyWaitsOnTheRunnersDisk(t *testing.T) {
	release := make(chan struct{})
	g, m, model := newPair(t, func(modeltest.Request) modeltest.Turn { return modeltest.Turn{Text: "late", Hold: release} }, "", workspaceKeys(), "full")
	m.start()
	id := g.submit("main", "hello")
	reinstest.Until(t, "the model is called", func() bool { return len(model.Requests()) == 1 })
	g.Stop()
	close(release)
	m.waitForRecord(id, "late")
	m.stop()
	g.Start()
	m.token = ""
	m.start()
	expect.Equal(t, "outcome", outcome(g.waitForEnd(id)), "succeeded: late")
	expect.Equal(t, "model calls", len(model.Requests()), 1)
}
