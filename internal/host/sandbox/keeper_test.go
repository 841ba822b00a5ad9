package sandbox_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"reins/internal/host/sandbox"
	"reins/internal/testkit/expect"
)

// output is a pipe that every process of a tree holds open, so EOF shows that they have all exited.
type output struct {
	t *testing.T
	r *bufio.Reader
	w *os.File
}

func newOutput(t *testing.T) output {
	r, w := pipe(t)
	expect.OK(t, r.SetDeadline(time.Now().Add(testTimeout)))
	return output{t, bufio.NewReader(r), w}
}

func pipe(t *testing.T) (r, w *os.File) {
	r, w, err := os.Pipe()
	expect.OK(t, err)
	t.Cleanup(func() { _ = r.Close() })
	t.Cleanup(func() { _ = w.Close() })
	return r, w
}

// line reads one line. Call it only after the child has started, because it closes the write end.
func (o output) line() string {
	o.t.Helper()
	_ = o.w.Close()
	control, err := o.r.ReadString('\n')
	expect.OK(o.t, err)
	return strings.TrimSpace(control)
}

func (o output) wantEnd() {
	o.t.Helper()
	if _, err := io.Copy(io.Discard, o.r); err != nil {
		o.t.Fatalf("part of the tree is alive: %v", err)
	}
}

// testTree is a child with a grandchild that ignores SIGTERM and, on Linux, has
// left the session. The child exits when input is closed.
type testTree struct {
	output
	input         *os.File
	home, pidFile string
}

func (b *fixture) startTree() (*sandbox.Process, testTree) {
	stdin, input := pipe(b.T)
	f := testTree{output: newOutput(b.T), input: input, pidFile: b.TempDir() + "/pid"}
	p := b.start(sandbox.Command{Argv: helperCommand("family"), Stdin: stdin, Stdout: f.w, PIDFile: f.pidFile})
	f.home = f.line()
	return p, f
}

// startGateway starts a testTree from a process that the test can kill.
func (b *fixture) startGateway() (gateway *exec.Cmd, keeper int, f testTree) {
	stdin, input := pipe(b.T)
	f = testTree{output: newOutput(b.T), input: input, pidFile: b.TempDir() + "/pid"}
	argv := helperCommand("gateway", string(b.mode), b.Workspace, f.pidFile)
	log := newOutput(b.T)
	gateway = exec.Command(argv[0], argv[1:]...)
	gateway.Stdin, gateway.Stdout, gateway.Stderr = stdin, f.w, log.w
	expect.OK(b.T, gateway.Start())
	b.Cleanup(func() { kill(gateway) })
	keeper, err := strconv.Atoi(log.line())
	expect.OK(b.T, err)
	f.home = f.line()
	return gateway, keeper, f
}

func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}

func (f testTree) wantCleanedUp() {
	f.t.Helper()
	f.wantEnd()
	wantGone(f.t, f.home)
	wantGone(f.t, f.pidFile)
}

func TestTreeEndsWithTheProgram(t *testing.T) {
	forEachMode(t, allModes, func(b *fixture) {
		p, f := b.startTree()
		expect.OK(b.T, f.input.Close())
		if code := b.wait(p); code != 0 {
			b.Errorf("exit %d", code)
		}
		f.wantCleanedUp()
	})
}

func TestStopKillsAfterTheGracePeriod(t *testing.T) {
	forEachMode(t, allModes, func(b *fixture) {
		p, f := b.startTree()
		p.Stop(50 * time.Millisecond)
		f.wantCleanedUp()
	})
}

func TestStopLetsTheProgramEndInOrder(t *testing.T) {
	forEachMode(t, allModes, func(b *fixture) {
		stdin, _ := pipe(b.T)
		out := newOutput(b.T)
		// The inner shell gets SIGTERM only if it is sent to the whole tree.
		script := `trap 'exit 3' TERM; sh -c 'echo ready; exec cat' || :`
		p := b.start(sandbox.Command{Argv: sh(script), Stdin: stdin, Stdout: out.w})
		out.line()
		p.Stop(testTimeout)
		if p.ExitCode() != 3 {
			b.Errorf("exit %d, want 3", p.ExitCode())
		}
	})
}

func TestTreeEndsWhenReinsIsKilled(t *testing.T) {
	forEachMode(t, allModes, func(b *fixture) {
		gateway, _, f := b.startGateway()
		kill(gateway)
		f.wantEnd()
		wantGone(b.T, f.home)
	})
}

func TestTreeEndsWhenTheKeeperIsKilled(t *testing.T) {
	forEachMode(t, allModes, func(b *fixture) {
		p, f := b.startTree()
		expect.OK(b.T, syscall.Kill(p.KeeperPID(), syscall.SIGKILL))
		b.wait(p)
		f.wantCleanedUp()
	})
}

func TestReapClearsUpWhenBothWereKilled(t *testing.T) {
	forEachMode(t, allModes, func(b *fixture) {
		gateway, keeper, f := b.startGateway()
		// Stop the keeper first, so that it cannot clean up when the gateway dies.
		expect.OK(b.T, syscall.Kill(keeper, syscall.SIGSTOP))
		kill(gateway)
		if b.mode != isolated {
			expect.OK(b.T, syscall.Kill(keeper, syscall.SIGKILL))
		}
		sandbox.Reap(f.pidFile)
		f.wantCleanedUp()
	})
}

func TestReapLeavesUnidentifiedProcessesAlone(t *testing.T) {
	unrelated := exec.Command("cat")
	unrelated.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := unrelated.StdinPipe()
	expect.OK(t, err)
	expect.OK(t, unrelated.Start())
	dir := t.TempDir()
	pid := unrelated.Process.Pid
	for _, content := range []string{
		fmt.Sprintf(`{"pid":%d,"born":"earlier","home":%q}`, pid, dir),
		fmt.Sprintf(`{"pid":%d}`, pid),
		strconv.Itoa(pid),
		"",
	} {
		pidFile := writeFile(t, dir, "pid", content)
		sandbox.Reap(pidFile)
		wantGone(t, pidFile)
	}
	sandbox.Reap(dir + "/missing")
	expect.OK(t, input.Close())
	expect.OK(t, unrelated.Wait())
	_, err = os.Stat(dir)
	expect.OK(t, err)
}
