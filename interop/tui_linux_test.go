package interop

import (
	"io"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"reins/client"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
	"reins/interop/peer"
)

func TestTUI(t *testing.T) {
	eachCLI(t, func(t *testing.T, p *peer.Peer, g *gateway) {
		tui := onTerminal(t, p.Command(t.Context(), "tui", "--url", g.socket, "--token", g.Token, "--message", greet))
		g.requireTurn(t, greet, tui.waitFor(g.replies[greet]))

		tui.enter(readNote)
		g.requireTurn(t, readNote, tui.waitFor(g.replies[readNote]))

		tui.enter(stall)
		tui.waitFor(g.replies[stall])
		tui.enter("/abort")
		if r := g.lastRun(t, stall); r.State != client.Cancelled {
			t.Errorf("after /abort the run is %s", r.State)
		}
	})
}

// terminal is the user's side of a pseudo-terminal.
type terminal struct {
	t     *testing.T
	keys  io.Writer
	drawn reinstest.Output
}

// onTerminal starts a command, which is killed when the test ends.
func onTerminal(t *testing.T, cmd *exec.Cmd) *terminal {
	user, program := reinstest.Terminal(t)
	defer func() { _ = program.Close() }()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = program, program, program
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	expect.OK(t, cmd.Start())
	term := &terminal{t: t, keys: user}
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		_, _ = io.Copy(&term.drawn, user) // until the program's side closes
	}()
	t.Cleanup(func() {
		_ = unix.Kill(-cmd.Process.Pid, unix.SIGKILL)
		_ = cmd.Wait()
		<-closed
		if t.Failed() {
			t.Logf("the terminal showed:\n%s", readableLines(term.drawn.String()))
		}
	})
	return term
}

// waitFor returns all that has been drawn, once it includes text.
func (term *terminal) waitFor(text string) string {
	term.t.Helper()
	reinstest.Until(term.t, "the terminal shows "+text, func() bool { return strings.Contains(term.drawn.String(), text) })
	return term.drawn.String()
}

// enter types a line, and presses Enter only after the line is drawn. Sent together, the program
// would treat them as a paste.
func (term *terminal) enter(line string) {
	term.t.Helper()
	_, _ = io.WriteString(term.keys, line)
	term.waitFor(line)
	_, _ = io.WriteString(term.keys, "\r")
}

// readableLines gives the first lines that were drawn, each once and without escape codes.
func readableLines(drawn string) string {
	var lines []string
	for line := range strings.SplitSeq(regexp.MustCompile(`\x1b(\[[^a-zA-Z]*.|[\]_][^\a]*\a)|\n`).ReplaceAllString(drawn, ""), "\r") {
		line = strings.TrimSpace(line)
		if len(lines) < 80 && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "\n")
}
