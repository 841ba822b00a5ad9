package interop

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"reins/client"
	"reins/internal/core/run"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
)

var (
	codexShell = modeltest.Call{Name: "exec_command", Input: `{"cmd":%q}`}
	// Codex's tests here only run commands, so its shell stands for its write tool too.
	codexACP = program{"codex", "codex-acp", codexShell, codexShell}
	guarded  = []program{claudeCode, claudeACP, {"codex", "codex", codexShell, codexShell}, codexACP}
)

func eachGuarded(t *testing.T, more string, test func(*testing.T, *programGateway), edits ...string) {
	for _, p := range guarded {
		t.Run(p.page+"/"+p.agent, func(t *testing.T) { test(t, p.start(t, "anthropic", more, edits...)) })
	}
}

// shell runs a line in the workspace, as a person would.
func (g *programGateway) shell(line string) {
	g.t.Helper()
	cmd := exec.CommandContext(g.t.Context(), "sh", "-ec", line)
	cmd.Dir = g.Workspace
	output(g.t, cmd)
}

// requireQuiet requires a run to have had no unexpected notice, and to have reached no host.
func (g *programGateway) requireQuiet(r client.Run) {
	g.t.Helper()
	for event, err := range g.Client.Follow(g.t.Context(), r.ID, 0) {
		expect.OK(g.t, err)
		// Claude's ACP adapter has no setting against fetching its list of plugins, so its page denies that.
		if event.Stream == "notice" && !strings.Contains(string(event.Data), "raw.githubusercontent.com failed: policy denies") {
			g.t.Errorf("the run has the notice %s", event.Data)
		}
	}
	if len(r.Hosts)+len(r.Unanswered) > 0 || r.Untrusted {
		g.t.Errorf("the run reached %v, left %v unanswered, and read %v", r.Hosts, r.Unanswered, r.UntrustedSources)
	}
}

func (g *programGateway) changes(r client.Run) string {
	var rows []string
	for _, c := range expect.Must(g.Client.Changes(g.t.Context(), r.ID, client.ChangeQuery{})).Changes {
		rows = append(rows, c.Kind+" "+c.Path)
	}
	return strings.Join(rows, ", ")
}

func TestAProgramWorksUnaskedAndCanBeUndone(t *testing.T) {
	eachGuarded(t, "rules: {action: READ_FILE, path: .env, effect: deny}", func(t *testing.T, g *programGateway) {
		g.shell(`git init -q; printf old >a.txt; git add .; git -c user.name=t -c user.email=t@example.com commit -qm first
			printf uncommitted >a.txt; printf draft >b.txt; printf kept-from-the-model >.env`)
		r := g.requireSuccess("run date >c.txt && cat b.txt .env", nil)
		expect.Contains(t, r.Output, "draft")
		for _, request := range g.model.Requests() {
			expect.Lacks(t, request.Body, "kept-from-the-model")
		}
		g.requireQuiet(r)
		expect.Equal(t, "the changes", g.changes(r), "added c.txt")

		r = g.requireSuccess("run git reset -q --hard && git clean -qf b.txt", nil)
		g.requireQuiet(r)
		g.requireFile("a.txt", "old")
		g.requireFile("b.txt", "")
		expect.Equal(t, "the changes", g.changes(r), "changed a.txt, deleted b.txt, changed .git/")
		g.requireSuccess("run true", nil) // the program changes its own files again
		_, err := g.Client.Undo(t.Context(), r.ID, client.UndoRequest{})
		expect.OK(t, err)
		g.requireFile("a.txt", "uncommitted")
		g.requireFile("b.txt", "draft")
		g.requireQuiet(g.requireSuccess("run true", nil))
	})
}

func TestAProgramsCommandWaitsForItsHost(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "from the server") }))
	defer server.Close()
	eachGuarded(t, "", func(t *testing.T, g *programGateway) {
		// The download marks the session while the program is still setting up its home.
		for _, decision := range []string{"approved", "denied"} {
			var asked []string
			r := g.requireSuccess("run curl -sS "+server.URL, func(a client.Approval) string {
				asked = append(asked, a.Action)
				expect.Contains(t, a.Summary, server.Listener.Addr().String())
				return decision
			})
			expect.Equal(t, "the questions", fmt.Sprint(asked), "[CONNECT]")
			expect.Equal(t, "the server answered", strings.Contains(r.Output, "from the server"), decision == "approved")
		}
	}, "agents:", "fetch: {allow_private: true}\nagents:")
}

func TestAProgramThatIsStoppedAtALimitSaysSo(t *testing.T) {
	const limit = "disk: 64MB"
	for _, p := range guarded {
		t.Run(p.page+"/"+p.agent, func(t *testing.T) {
			more := "sandbox: {" + limit + "}"
			if p.page == "codex" {
				more = ""
			}
			g := p.start(t, "anthropic", more, "sandbox: {", "sandbox: {"+limit+", ")
			r := g.runInstruction("run head -c 200000000 /dev/zero >big && sleep 8", nil)
			expect.Contains(t, fmt.Sprint(r.Error), "was stopped", "sandbox.disk")
			expect.OK(t, os.Remove(filepath.Join(g.Workspace, "big")))
			g.requireSuccess("run true", nil)
		})
	}
}

func TestAnACPSessionLoadsAfterItsProcessIsKilled(t *testing.T) {
	for _, p := range []program{claudeACP, codexACP} {
		t.Run(p.page, func(t *testing.T) {
			g := p.start(t, "anthropic", "")
			g.requireSuccess("run echo first-$((1+1))", nil)
			g.Kill()
			g.Start()
			g.requireSuccess("run true", nil)
			// Reins's own recap would be in a user's message.
			var results, replies int
			requests := g.model.Requests()
			for _, m := range requests[len(requests)-1].Messages {
				if m.Role == run.RoleTool && strings.Contains(m.Blocks[0].Text, "first-2") {
					results++
				} else if m.Role == run.RoleAssistant && strings.Contains(m.Text(), "first-2") {
					replies++
				}
			}
			expect.Equal(t, "the first turn's results and replies", fmt.Sprint(results, replies), "1 1")
		})
	}
}
