package console

import (
	"os"
	"path/filepath"
	"testing"

	"reins/internal/testkit/expect"

	"github.com/chromedp/chromedp/kb"
)

const asked = `texts(".question pre")`

// ask waits for the questions, and for the moment in which a new one ignores an answer.
func (g *rig) ask(commands string) {
	g.t.Helper()
	g.until(asked, commands)
	g.read(`new Promise((resolve) => setTimeout(resolve, 410, true))`)
}

func (g *rig) made(name string) bool {
	_, err := os.Stat(filepath.Join(g.Workspace, name))
	return err == nil
}

func TestTheInbox(t *testing.T) {
	g := start(t, "/approvals", nil)
	g.see("Nothing is waiting for you")

	id := g.submit("$ touch yes")
	g.ask("touch yes")
	g.until("document.title", "(1) Approvals · Reins")
	g.gone("Nothing is waiting for you")
	expect.Equal(t, "made before approval", g.made("yes"), false)
	g.tabTo("Approve")
	g.keys(kb.Enter)
	g.see("Nothing is waiting for you")
	expect.Must(g.Client.Wait(t.Context(), id))
	expect.Equal(t, "made after approval", g.made("yes"), true)

	id = g.submit("$ touch no")
	g.ask("touch no")
	g.press("Deny")
	expect.Must(g.Client.Wait(t.Context(), id))
	expect.Equal(t, "made after denial", g.made("no"), false)

	g.submit("$ touch elsewhere")
	g.until(asked, "touch elsewhere")
	g.api("POST", "/api/approvals/"+g.read(`all(".question")[0].dataset.id`), `{"decision":"approved","always":true}`)
	g.until(asked, "")
	g.until("document.title", "Approvals · Reins")
	g.see("History", "touch elsewhere", "always", "touch no", "denied", "touch yes", "approved")
	g.press("Revoke")
	g.see("Always allowed", "None.")
}

func TestApprovalsInChat(t *testing.T) {
	g := start(t, "/chat", nil)
	g.submit("$ touch other")
	g.until(`texts("nav .count")`, 1)
	g.say("$ echo $((6*7))")
	g.until(asked, "echo $((6*7))")
	g.see("Waiting for approval")
	g.reload()
	g.ask("echo $((6*7))")
	g.tabTo("Approve")
	g.keys(" ")
	g.until(replies, "Result: 42")
	g.until(asked, "")

	g.say("$ touch no")
	g.ask("touch no")
	g.press("Deny")
	g.has(replies, "a person denied this")
	g.until(`texts(".tool.bad")`, "run_command touch no")
	expect.Equal(t, "made", g.made("no") || g.made("other"), false)
}
