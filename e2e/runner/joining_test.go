package runner

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"reins/client"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func hangingModel(modeltest.Request) modeltest.Turn { return modeltest.Turn{Hold: make(chan struct{})} }

func TestATokenJoinsOneRunner(t *testing.T) {
	t.Parallel()
	g := newGateway(t, "")
	token, _, status := g.CLI("runners", "add", "box")
	expect.Equal(t, "status", status, 0)
	token = strings.TrimSpace(token)
	expect.Equal(t, "it has a deadline", g.waitForRunner("box", "invited").JoinBy.IsZero(), false)
	first := newMachine(t, g.URL, token, "agents: {main: {}}").start()
	g.waitForRunner("box", "connected")
	listed, _, _ := g.CLI("runners")
	expect.Contains(t, listed, "box", "connected", "metadata")

	second := newMachine(t, g.URL, token, "agents: {main: {}}").start()
	expect.Equal(t, "the second's exit status", second.exit(), 1)
	expect.Contains(t, second.log.String(), "its token is wrong, used or over a day old")
	_, refusal, _ := g.CLI("runners", "add", "box")
	expect.Contains(t, refusal, "has joined already")

	first.stop()
	g.waitForRunner("box", "away")
	first.token = ""
	first.start()
	g.waitForRunner("box", "connected")
	secret, _, _ := strings.Cut(token, ".")
	expect.Lacks(t, onDisk(t, g.Dir)+onDisk(t, first.Dir)+g.Log()+first.log.String(), secret)
}

func TestARunnerTrustsOnlyItsGateway(t *testing.T) {
	t.Parallel()
	own, other := newGateway(t, ""), newGateway(t, "")
	m := own.add("box", "agents: {main: {}}").start()
	m.waitForLog("connected")
	m.stop()
	m.url = other.URL
	m.token = ""
	m.start().waitForLog("does not have the gateway's key")
}

func TestConnectSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	g := newGateway(t, "agents: {main: {}}")
	token := g.invite("box")
	m := newMachine(t, "", "", "agents: {main: {}}")
	empty := filepath.Join(m.Dir, "empty.yaml")
	expect.OK(t, os.WriteFile(empty, nil, 0o600))
	g.Stop()
	for want, args := range map[string][]string{
		"--url must be":          {},
		"must start with https:": {"--url", "http://gateway.invalid", "--token", token},
		"copy all of it":         {"--url", g.URL, "--token", token[:len(token)-4]},
		"has not joined":         {"--url", g.URL},
		"has none":               {"--url", g.URL, "--token", token, "--config", empty},
		"a gateway's data":       {"--url", g.URL, "--token", token, "--data-dir", g.DataDir},
	} {
		_, stderr, status := m.CLI(append([]string{"runners", "connect"}, args...)...)
		expect.Contains(t, stderr, want)
		expect.Equal(t, want+" is a failure", status > 0, true)
	}
}

func TestRemovingARunnerEndsItAndItsRuns(t *testing.T) {
	g, m, model := newPair(t, hangingModel, "", workspaceKeys(), "metadata")
	m.start()
	id := g.submit("main", "hello")
	reinstest.Until(t, "the model is called", func() bool { return len(model.Requests()) == 1 })
	_, _, status := g.CLI("runners", "remove", "box")
	expect.Equal(t, "status", status, 0)
	expect.Contains(t, outcome(g.waitForEnd(id)), "failed runner_lost", "removed")
	expect.Equal(t, "the runner's exit status", m.exit(), 1)
	m.waitForRecord(id, "cancelled")
	expect.Equal(t, "and again", m.start().exit(), 1)

	// The same machine can join anew.
	m.token = g.invite("box")
	m.start()
	g.submit("main", "hello")
	reinstest.Until(t, "the model is called again", func() bool { return len(model.Requests()) == 2 })
}

func TestTheRunsOfARunnerThatNeverReturnsEnd(t *testing.T) {
	t.Parallel()
	model := modeltest.New(t, hangingModel)
	g := newGateway(t, "runners: {heartbeat: 300ms, lost_after: 2s}\nagents: {main: {runner: box}}")
	m := g.add("box", reinstest.ModelConfig("anthropic", model.URL)+"agents: {main: {model: test}}")
	p := m.useProxy(nil)
	m.start()
	g.waitForRunner("box", "connected")
	begun := g.submit("main", "hello")
	reinstest.Until(t, "the model is called", func() bool { return len(model.Requests()) == 1 })
	p.set(func(_ bool, message []byte) (passed [][]byte) {
		if strings.Contains(string(message), `"register"`) {
			return [][]byte{nil}
		}
		return nil // as when a laptop is shut: no socket closes
	})
	g.waitForRunner("box", "away")
	for _, id := range []string{begun, g.submit("main", "hello")} {
		expect.Contains(t, outcome(g.waitForEnd(id)), "failed runner_lost", "runners.lost_after")
	}
	// If the runner returns, it cancels that work, and the run stays failed at the gateway.
	p.set(nil)
	m.waitForRecord(begun, "cancelled")
	expect.Equal(t, "state", g.get(begun).State, client.Failed)
}

func TestARunnerRestoredFromABackupGoesOn(t *testing.T) {
	g, m, _ := newPair(t, toolCallingModel, askAboutCommands, workspaceKeys(), "full")
	m.start().waitForLog("connected")
	m.stop()
	backup := filepath.Join(m.Dir, "backup")
	expect.OK(t, os.CopyFS(backup, os.DirFS(m.DataDir)))
	m.start()
	id := g.submit("main", touch)
	g.waitForApproval(id)
	m.kill()
	expect.OK(t, os.RemoveAll(m.DataDir))
	expect.OK(t, os.Rename(backup, m.DataDir))
	m.start()
	expect.Contains(t, outcome(g.waitForEnd(id)), "runner_lost", "no longer knows")
	expect.Contains(t, outcome(g.run("hello")), "succeeded: got hello")
}
