package undo

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"reins/client"
	"reins/internal/core/store/storetest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

// connect starts m as the gateway's runner "box", and returns its log and a function that kills it.
func (m machine) connect(g machine) (log *reinstest.Output, kill func()) {
	invitation, err := g.Client.AddRunner(m.t.Context(), client.RunnerRequest{Name: "box"})
	expect.OK(m.t, err)
	log = &reinstest.Output{}
	cmd := m.Command("runners", "connect", "--url", g.URL, "--token", invitation.Token)
	cmd.Stdout, cmd.Stderr = log, log
	expect.OK(m.t, cmd.Start())
	kill = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	m.t.Cleanup(kill)
	return log, kill
}

const onRunner = "agents:\n  main: {runner: box, " + allowCommands + "}\n"

func TestUndoOnARunner(t *testing.T) {
	t.Parallel()
	model := newModel(t)
	g := machine{reinstest.New(t, onRunner).Start(), t}
	box := newMachine(t, model, "share: full")
	_, kill := box.connect(g)
	id := g.ask("$ rm diary.txt")
	expect.Contains(t, g.cli(0, "runs", "changes", id), "deleted  diary.txt", "-dear reader")
	expect.Contains(t, g.cli(0, "runs", "undo", id), "diary.txt")
	expect.Equal(t, "after the undo", box.read("diary.txt"), "dear reader\n")
	g.ask("hello")
	expect.Contains(t, lastRequest(model), "A person undid")
	kill()
	reinstest.Until(t, "the gateway says that the runner is away", func() bool {
		return strings.Contains(g.api(409, "POST", "/api/runs/"+id+".undo1/undo", ""), "not connected")
	})
}

func TestPathsStayOnARunnerThatSharesMetadata(t *testing.T) {
	t.Parallel()
	g := machine{reinstest.New(t, onRunner).Start(), t}
	box := newMachine(t, newModel(t), "")
	log, _ := box.connect(g)
	id := g.ask("$ rm *.txt; mkdir -p app/node_modules")
	seen := g.api(200, "GET", "/api/runs/"+id+"/changes", "")
	expect.Contains(t, seen, `{"changes":[],"total":2,"withheld":true}`)
	expect.Contains(t, g.cli(0, "runs", "changes", id), "reins runners changes "+id)
	expect.Contains(t, box.cli(0, "runners", "changes", id), "deleted  diary.txt", "-dear reader")

	box.write("diary.txt", "my edit\n")
	seen += g.api(409, "POST", "/api/runs/"+id+"/undo", "")
	reinstest.Until(t, "the runner logs the file", func() bool { return strings.Contains(log.String(), "diary.txt") })
	seen += g.api(200, "POST", "/api/runs/"+id+"/undo", `{"force":true}`)
	expect.Equal(t, "after the undo", box.read("diary.txt"), "dear reader\n")
	expect.Contains(t, g.api(200, "GET", "/api/audit?run_id="+id, ""), `"kind":"undo"`)
	stored, _ := exec.Command("grep", "-rl", "diary", g.DataDir).Output()
	expect.Lacks(t, seen+g.Log(), "diary", "dear reader")
	expect.Equal(t, "the gateway's files that name the path", string(stored), "")
}

func TestAnotherNodeSaysWhereTheSnapshotsAre(t *testing.T) {
	t.Parallel()
	const token = "the-token-that-all-nodes-share"
	db := storetest.Postgres(t)
	model := newModel(t)
	start := func(name string) machine {
		m := machine{reinstest.New(t, fmt.Sprintf("%s%s  here: {model: test, node: b, %s, %s}\ndatabase: %q\nsecret_key: the-key-that-all-of-the-nodes-share\nnode: {name: %s}",
			reinstest.ModelConfig("anthropic", model.URL), onRunner, workspaceKeys(), allowCommands, db.URL, name)), t}
		m.Env = append(m.Env, "REINS_TOKEN="+token)
		m.Token, m.Client.Token = token, token
		m.Start()
		return m
	}
	a, b := start("a"), start("b")
	id := b.Run(client.RunRequest{Agent: "here", Message: "$ echo x > new"}).ID
	expect.Contains(t, a.api(409, "GET", "/api/runs/"+id+"/changes", ""), "works on node b")
	expect.Contains(t, a.api(409, "POST", "/api/runs/"+id+"/undo", ""), "works on node b")
	b.api(200, "POST", "/api/runs/"+id+"/undo", "")
	expect.Equal(t, "after the undo", b.read("new"), "")

	// Only the leader has a runner's link, so the other node forwards to it.
	box := newMachine(t, model, "")
	box.connect(a)
	b.api(200, "POST", "/api/runs/"+a.ask("$ rm diary.txt")+"/undo", "")
	expect.Equal(t, "after the undo on the runner", box.read("diary.txt"), "dear reader\n")
}
