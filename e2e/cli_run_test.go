package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func TestRunWithNoConfig(t *testing.T) {
	t.Parallel()
	g := &fixture{Gateway: reinstest.New(t, ""), t: t}
	expect.OK(t, os.Remove(g.ConfigFile))
	stdout, stderr, exit := g.CLI("run", "hello", "there")
	expect.Equal(t, "output and status", fmt.Sprint(stdout, exit), "Echo: hello there\n0")
	expect.Contains(t, stderr, "echo agent", "ANTHROPIC_API_KEY")
	expect.Contains(t, g.runFails(1, "run", "--agent", "main", "hi"), "ANTHROPIC_API_KEY")

	model := modeltest.New(t, modeltest.Say("from the model"))
	clean := g.Env
	for _, variables := range [][]string{
		{"ANTHROPIC_API_KEY=k", "ANTHROPIC_BASE_URL=" + model.URL},
		{"OPENAI_API_KEY=k", "OPENAI_BASE_URL=" + model.URL + "/v1"},
	} {
		g.Env = append(append(variables, "REINS_MODEL=chosen"), clean...)
		want(t, g.runJSON("run", "hi"), "agent", "main", "output", "from the model", "model.name", "chosen")
	}
	want(t, g.runJSON("runs"), "runs.#", 4)
}

func TestRunInputAndOutput(t *testing.T) {
	g := start(t, "")
	cmd := g.Command("run", "--agent", "echo", "-")
	cmd.Stdin = strings.NewReader("two\nlines\n")
	out, err := cmd.Output()
	expect.OK(t, err)
	expect.Equal(t, "output", string(out), "Echo: two\nlines\n")

	writeFile(t, filepath.Join(g.Dir, "a,b.txt"), "text")
	want(t, g.runJSON("run", "--attach", "a,b.txt", "--attach", "work/note.txt", "--channel", "slack", "--to", "C1", "hi"),
		"attachments.#.name", `["a,b.txt","note.txt"]`, "attachments.0.size", 4, "route.to", "C1")

	stdout, stderr, _ := g.CLI("run", "tool")
	expect.Equal(t, "standard output", stdout, "read it\n")
	expect.Contains(t, stderr, "read_file")
	stdout, _, exit := g.CLI("run", "--json", "fail")
	expect.Equal(t, "status", exit, 1)
	want(t, gjson.Parse(stdout), "state", "failed")
}

// startHeldCommand starts a command, and returns once it has printed the text of a held run.
func (g *fixture) startHeldCommand(args ...string) (*exec.Cmd, *reinstest.Output) {
	cmd := g.Command(args...)
	out := &reinstest.Output{}
	cmd.Stdout, cmd.Stderr = out, out
	expect.OK(g.t, cmd.Start())
	g.t.Cleanup(func() { g.t.Logf("reins %q printed %q", args, out) })
	reinstest.Until(g.t, "the text is printed", func() bool { return strings.Contains(out.String(), "first second") })
	return cmd, out
}

func interrupt(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	expect.OK(t, cmd.Process.Signal(os.Interrupt))
	defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	_ = cmd.Wait()
	expect.Equal(t, "status", cmd.ProcessState.ExitCode(), 1)
}

func TestInterruptCancelsOnlyTheCommandsOwnRun(t *testing.T) {
	t.Parallel()
	g := newFixture(t, "")
	for _, serve := range []bool{false, true} {
		if serve {
			g.Start()
		}
		cmd, out := g.startHeldCommand("run", "hold")
		interrupt(t, cmd)
		expect.Contains(t, out.String(), "cancelled")
		want(t, g.runJSON("runs"), "runs.0.state", "cancelled")
	}
	id := g.submit("hold", "").ID
	cmd, _ := g.startHeldCommand("runs", "follow", id)
	interrupt(t, cmd)
	want(t, g.runJSON("runs", "show", id), "state", "running")
}

func TestInterruptWhileReadingSendsNothing(t *testing.T) {
	g := start(t, "")
	cmd := g.Command("run", "-")
	stdin, err := cmd.StdinPipe()
	expect.OK(t, err)
	expect.OK(t, cmd.Start())
	_, err = io.WriteString(stdin, strings.Repeat("x", 512<<10)) // more than a pipe holds, so the command must be reading
	expect.OK(t, err)
	interrupt(t, cmd)
	want(t, g.runJSON("runs"), "runs", "[]")
}

func TestDetachedRunWaitsForAGateway(t *testing.T) {
	t.Parallel()
	g := newFixture(t, "")
	stdout, stderr, _ := g.CLI("run", "--detach", "later")
	expect.Contains(t, stderr, "reins serve")
	g.runOK("run", "another")
	want(t, g.runJSON("runs", "show", strings.TrimSpace(stdout)), "state", "queued")
	g.Start()
	want(t, g.waitForRun(strings.TrimSpace(stdout)), "output", "re: later")
}

func TestSeveralCommandsAtOnceWithNoGateway(t *testing.T) {
	t.Parallel()
	g := newFixture(t, "")
	var commands sync.WaitGroup
	for i := range 6 {
		commands.Go(func() {
			expect.Equal(t, "output", g.runOK("run", "--session", "s", fmt.Sprint(i)), fmt.Sprintln("re:", i))
		})
		commands.Go(func() { g.runOK("tokens", "create", fmt.Sprint("t", i)) })
	}
	commands.Wait()
	want(t, g.runJSON("runs", "--state", "succeeded"), "runs.#", 6)
	expect.Equal(t, "model calls", len(g.model.Requests()), 6)
}
