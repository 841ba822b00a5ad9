package console

import (
	"os"
	"path/filepath"
	"testing"

	"reins/internal/testkit/expect"

	"github.com/chromedp/chromedp/kb"
)

const approvalTexts = `texts(".approval pre")`

// waitForApprovals waits until the page shows approvals for the commands, and then for the 400 ms
// in which a new card ignores clicks.
func (g *fixture) waitForApprovals(commands string) {
	g.t.Helper()
	g.waitEqual(approvalTexts, commands)
	g.read(`new Promise((resolve) => setTimeout(resolve, 410, true))`)
}

func (g *fixture) fileExists(name string) bool {
	_, err := os.Stat(filepath.Join(g.Workspace, name))
	return err == nil
}

func TestTheApprovalsPage(t *testing.T) {
	g := start(t, "/approvals", nil)
	g.waitText("Nothing is waiting for you")

	id := g.submit("$ touch yes")
	g.waitForApprovals("touch yes")
	g.waitEqual("document.title", "(1) Approvals · Reins")
	g.waitNoText("Nothing is waiting for you")
	g.waitText("Why you are asked: ", "A yes that lasts covers ", "This run")
	expect.Equal(t, "made before approval", g.fileExists("yes"), false)
	g.tabTo("Once")
	g.keys(kb.Enter)
	g.waitText("Nothing is waiting for you")
	expect.Must(g.Client.Wait(t.Context(), id))
	expect.Equal(t, "made after approval", g.fileExists("yes"), true)

	id = g.submit("$ touch no")
	g.waitForApprovals("touch no")
	g.press("Deny")
	expect.Must(g.Client.Wait(t.Context(), id))
	expect.Equal(t, "made after denial", g.fileExists("no"), false)

	g.submit("$ touch elsewhere")
	g.waitEqual(approvalTexts, "touch elsewhere")
	g.api("POST", "/api/approvals/"+g.read(`all(".approval")[0].dataset.id`), `{"decision":"approved","always":true}`)
	g.waitEqual(approvalTexts, "")
	g.waitEqual("document.title", "Approvals · Reins")
	g.waitText("History", "touch elsewhere", "always", "touch no", "denied", "touch yes", "approved")
	g.press("Revoke")
	g.waitText("Always allowed", "None.")
}

func TestApprovalsInChat(t *testing.T) {
	g := start(t, "/chat", nil)
	g.submit("$ touch other")
	g.waitEqual(`texts("nav .count")`, 1)
	g.sendChat("$ echo $((6*7))")
	g.waitEqual(approvalTexts, "echo $((6*7))")
	g.waitText("Waiting for approval")
	g.reload()
	g.waitForApprovals("echo $((6*7))")
	g.tabTo("Once")
	g.keys(" ")
	g.waitEqual(replies, "Result: 42")
	g.waitEqual(approvalTexts, "")

	g.sendChat("$ touch no")
	g.waitForApprovals("touch no")
	g.press("Deny")
	g.waitContains(replies, "a person denied this")
	g.waitEqual(`texts(".tool.bad")`, "run_command touch no")
	expect.Equal(t, "made", g.fileExists("no") || g.fileExists("other"), false)
}
