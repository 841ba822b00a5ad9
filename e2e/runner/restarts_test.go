package runner

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"reins/client"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func TestARunThatWasQueuedOnTheRunnerWaitsForItsKey(t *testing.T) {
	release := make(chan struct{})
	g, m := newPairWithSentKeys(t, func(modeltest.Request) modeltest.Turn { return modeltest.Turn{Text: "ok", Hold: release} }, "")
	config, err := os.ReadFile(m.ConfigFile)
	expect.OK(t, err)
	expect.OK(t, os.WriteFile(m.ConfigFile, append(config, "limits: {concurrent_runs: 1}"...), 0o600))
	m.start()
	first := g.submit("rover", "a")
	m.waitForRecord(first, "running")
	second := g.submit("rover", "b")
	m.waitForRecord(second, "queued")
	g.Kill()
	m.kill()
	close(release)
	expect.OK(t, os.WriteFile(m.ConfigFile, config, 0o600))
	m.start()
	reinstest.Until(t, "the second run is taken up", func() bool {
		out, _, _ := m.CLI("runners", "run", second)
		return !strings.Contains(out, "queued")
	})
	g.Start()
	expect.Equal(t, "outcomes", outcome(g.waitForEnd(first))+", "+outcome(g.waitForEnd(second)), "succeeded: ok, succeeded: ok")
}

func TestARunnerThatIsLentNoKeyDoesNotWaitForOne(t *testing.T) {
	t.Parallel()
	g := newGateway(t, "agents: {main: {runner: box, runtime: command}}")
	m := g.add("box", "agents: {main: {runtime: command, command: [sh, -c, 'echo yes > began; sleep 30'], "+workspaceKeys()+"}}").start()
	id := g.submit("main", "hello")
	reinstest.Until(t, "the command begins", func() bool { return m.read("began") != "" })
	m.kill()
	m.start()
	expect.Contains(t, outcome(g.waitForEnd(id)), "failed interrupted")
}

func TestARunEndsThatARestoredGatewayAssignsAgain(t *testing.T) {
	g, m, model := newPair(t, modeltest.Say("ok"), "", workspaceKeys(), "metadata")
	id := g.submit("main", "hello")
	g.Stop()
	restore := backUp(t, g.DataDir)
	g.Start()
	m.start()
	expect.Equal(t, "state", g.waitForEnd(id).State, client.Succeeded)
	m.stop()
	g.Stop()
	restore()
	g.Start()
	m.start()
	expect.Contains(t, outcome(g.waitForEnd(id)), "failed runner_lost", "already ended")
	expect.Equal(t, "model calls", len(model.Requests()), 1)
}

func TestARunEndsWhoseResultARestoredRunnerNumbersTooLow(t *testing.T) {
	t.Parallel()
	g := newGateway(t, "agents: {main: {runner: box, runtime: command}, slow: {runner: box, runtime: command}}")
	m := g.add("box", reinstest.ModelConfig("anthropic", modeltest.New(t, hangingModel).URL)+fmt.Sprintf(`agents:
  main: {runtime: command, command: [cat], %s}
  slow: {runtime: command, command: [sh, -c, 'echo yes > began; sleep 30'], %[1]s}`, workspaceKeys())).start()
	id := g.submit("slow", "hello")
	reinstest.Until(t, "the command begins", func() bool { return m.read("began") != "" })
	expect.OK(t, m.process.Process.Signal(syscall.SIGSTOP))
	restore := backUp(t, m.DataDir)
	expect.OK(t, m.process.Process.Signal(syscall.SIGCONT))
	g.run("one")
	g.run("two")
	g.Kill()
	m.kill()
	restore()
	m.start()
	m.waitForRecord(id, "failed")
	g.Start()
	expect.Equal(t, "state", g.waitForEnd(id).State, client.Failed)
}

// backUp copies a data folder that nothing is writing to.
func backUp(t *testing.T, dir string) (restore func()) {
	t.Helper()
	backup := t.TempDir()
	expect.OK(t, os.CopyFS(backup, os.DirFS(dir)))
	return func() {
		expect.OK(t, errors.Join(os.RemoveAll(dir), os.CopyFS(dir, os.DirFS(backup)), os.Chmod(dir, 0o700)))
	}
}

func TestARunnerListsOnlySoManyRuns(t *testing.T) {
	t.Parallel()
	_, accept := fakeGateway(t, "agents: {other: {}}")
	p := accept()
	for i := range 501 {
		p.write(p.frame("assign", assign(fmt.Sprint("run", i))))
	}
	p.write([]byte("enough"))
	expect.Equal(t, "runs", accept().hello.Get("[runs.#,moreRuns]").Raw, "[500,true]")
}

func TestARunIsLostOnlyIfAWholeListLacksIt(t *testing.T) {
	t.Parallel()
	g := newGateway(t, "agents: {main: {runner: box}}")
	key := newKey()
	p := g.join(key, g.invite("box"))
	for _, more := range []bool{true, false} {
		id := g.submit("main", "hello")
		p.expect("assign")
		p.report("main", id, "accepted", "{}")
		p = g.dial(key)
		p.moreRuns = more
		p.handshake("")
		if !more {
			expect.Contains(t, outcome(g.waitForEnd(id)), "failed runner_lost")
			break
		}
		p.report("main", id, "approval.request", fmt.Sprintf(`{"approvalId":"a","actionType":"DEPLOY","requestHash":%q}`, numbered(1)))
		g.decide(g.waitForApproval(id), "approved")
		expect.Equal(t, "a decision comes", p.expect("approval.decision").Exists(), true)
		p.report("main", id, "job.result", done)
		expect.Equal(t, "outcome", outcome(g.waitForEnd(id)), "succeeded: done")
	}
}

func TestAConversationIsCompactedOnItsRunner(t *testing.T) {
	g, m, model := newPair(t, modeltest.Say(marker), "", workspaceKeys(), "metadata")
	m.start()
	for i := range 7 {
		g.Run(client.RunRequest{Message: fmt.Sprint("message ", i), SessionKey: "talk"})
	}
	out, stderr, status := g.CLI("sessions", "compact", "agent:main:talk")
	expect.Equal(t, out+stderr, status, 0)
	g.Run(client.RunRequest{Message: "and now?", SessionKey: "talk"})
	expect.Lacks(t, string(model.Requests()[8].Body), "message 0")
	expect.Lacks(t, onDisk(t, g.Dir), marker)
}
