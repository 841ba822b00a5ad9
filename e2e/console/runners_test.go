package console

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"reins/client"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

// startRunner runs a connect command that the console showed. The runner's config has the agents
// coder and spare, and the given lines.
func (g *fixture) startRunner(line, config string) *os.Process {
	g.t.Helper()
	machine := reinstest.New(g.t, reinstest.ModelConfig("anthropic", g.model.URL)+config+`
agents:
  coder: {workspace: ./work, sandbox: off}
  spare: {workspace: ./work, sandbox: off}`)
	var log reinstest.Output
	cmd := machine.Command(strings.Fields(line)[1:]...)
	cmd.Stdout, cmd.Stderr = &log, &log
	expect.Must(0, cmd.Start())
	g.allowFailures(gatewayDown) // the tab is still open while the cleanup below waits
	g.t.Cleanup(func() {
		_ = cmd.Wait() // it is killed as the test ends
		if g.t.Failed() {
			g.t.Logf("the runner's log:\n%s", &log)
		}
	})
	return cmd.Process
}

const (
	connectLine = `control("Command").value`
	focused     = `nameOf(document.activeElement)`
)

func TestRunners(t *testing.T) {
	g := start(t, "/runners", nil)
	g.waitText("No runners yet", "Add one")
	g.tabTo("Add runner")
	g.keys(kb.Enter)
	g.allowFailures(badRequest)
	g.fill("Name", markup)
	g.keys(kb.Enter)
	g.expectEscaped("dialog [role=alert]")
	g.fill("Name", "laptop")
	g.keys(kb.Enter)
	g.waitEqual(focused, "Command")
	g.waitContains(connectLine, "reins runners connect --url "+g.URL+" --token reins_join_", " --config reins.yaml")
	first := g.read(connectLine)
	g.waitCard("laptop", "invited", "has not joined yet")
	g.press("New token for laptop")
	g.waitEqual(connectLine+" === "+quote(first), false)

	for _, id := range []string{"coder", "stray"} {
		expect.Must(g.Client.CreateAgent(t.Context(), client.Agent{ID: id, Runner: "laptop"}))
	}
	g.tabTo("Remove laptop")
	process := g.startRunner(g.read(connectLine), "")
	g.waitCard("laptop", "connected", "Version", "Platform", "Shares metadata only",
		"coder placed and offered", "stray not offered", "spare offered, not placed", "Runs of stray fail")
	g.waitText("laptop has joined")
	g.waitEqual(`!control("Command") && !control("New token for laptop")`, true)
	g.waitEqual(focused, "Remove laptop")

	// Saving an agent's settings keeps its runner.
	g.press("coder")
	g.waitCard("Runtime", "On runner laptop", "connected")
	g.waitNoText("Webhook URL")
	g.press("Settings")
	g.fill("Name (optional)", "Coder")
	g.press("Save")
	g.waitEqual(`texts("h1")`, "Coder")
	expect.Equal(t, "the agent's runner", expect.Must(g.Client.Agent(t.Context(), "coder")).Runner, "laptop")

	// The page says which content is not shared, and names the runner that has it.
	id := expect.Must(g.Client.Submit(t.Context(), client.RunRequest{Agent: "coder", Message: "$ echo hi"})).ID
	g.open("/runs/" + id)
	g.waitText("On runner laptop", "coder asks to run a command", "Not shared. On runner laptop")
	g.waitForApprovals(g.read(approvalTexts))
	g.press("Once")
	g.waitCard("Timeline", "approved", "Its reply stays on runner laptop")
	g.waitNoText("On runner")
	g.press("Approvals")
	g.waitText("approved")

	g.press("Runners")
	g.waitCard("laptop", "connected")
	expect.Must(0, process.Signal(syscall.SIGTERM))
	g.waitCard("laptop", "away", "Away since")
	id = expect.Must(g.Client.Submit(t.Context(), client.RunRequest{Agent: "coder", Message: "later"})).ID
	g.open("/runs/" + id)
	g.waitText("queued", "Runs wait until laptop connects")

	g.press("Runners")
	g.press("Remove laptop")
	g.waitContains(`texts("dialog")`, "its runs fail")
	g.press("Remove runner")
	g.waitCard("laptop", "not added", "coder", "stray")
	g.waitEqual(focused, "Add runner")
	g.open("/runs/" + id)
	g.waitText("failed", "runner_lost")

	g.open("/profile?agent=coder")
	g.waitCard("Runtime", "On runner laptop", "not added")
	g.press("Settings")
	g.waitEqual(`control("Runner").value`, "laptop")
	g.tabTo("Runner")
	g.keys(kb.ArrowUp)
	g.press("Save")
	g.waitCard("Runtime", "Webhook URL")
	expect.Equal(t, "the runner of an agent that was moved", expect.Must(g.Client.Agent(t.Context(), "coder")).Runner, "")
}

func TestARunnersTextStaysText(t *testing.T) {
	g := startSignedOut(t, nil, "  coder: {runner: server}")
	g.do(chromedp.EmulateViewport(390, 800))
	g.open("/runners")
	g.signIn(g.Token)
	g.press("Add server")
	g.expectFits("Connect server")
	g.startRunner(g.read(connectLine), "share: full")
	g.expectFits("connected", "Shares everything")

	id := expect.Must(g.Client.Submit(t.Context(), client.RunRequest{Agent: "coder", Message: "$ echo '" + markup + "'"})).ID
	g.open("/runs/" + id)
	g.expectEscaped(".approval pre", ".tool summary")
	g.waitForApprovals("echo '" + markup + "'")
	g.press("Once")
	g.expectEscaped(".prose")

	// A read-only token sees no buttons.
	g.signOut()
	g.signIn(g.token("reader", "read"))
	g.open("/runners")
	g.waitCard("server", "connected")
	g.waitEqual(`texts("main button")`, "")
}
