package guard

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"reins/client"
	"reins/internal/model/modeltest"
	"reins/internal/reinstest"
)

// terminal is the user's side of a pseudo-terminal with reins run on it.
type terminal struct {
	t     *testing.T
	keys  io.Writer
	shown reinstest.Output
	wait  func() error
}

func (g *rig) runOnTerminal(message string) *terminal {
	user := must(os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0))
	g.t.Cleanup(func() { _ = user.Close() })
	must(0, unix.IoctlSetPointerInt(int(user.Fd()), unix.TIOCSPTLCK, 0))
	program := must(os.OpenFile(fmt.Sprint("/dev/pts/", must(unix.IoctlGetUint32(int(user.Fd()), unix.TIOCGPTN))), os.O_RDWR|unix.O_NOCTTY, 0))
	defer func() { _ = program.Close() }()
	cmd := g.Command("run", "--agent", "main", message)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = program, program, program
	must(0, cmd.Start())
	term := &terminal{t: g.t, keys: user, wait: cmd.Wait}
	go func() { _, _ = io.Copy(&term.shown, user) }()
	return term
}

func (term *terminal) press(keys string) { must(io.WriteString(term.keys, keys)) }

func (term *terminal) await(text string, times int) {
	term.t.Helper()
	reinstest.Until(term.t, "the terminal shows "+text, func() bool { return strings.Count(term.shown.String(), text) >= times })
}

func TestPrompt(t *testing.T) {
	g := start(t, setup{agent: unconfined})
	term := g.runOnTerminal(do(shell("touch yes"), shell("touch no # \x1b[2K"), shell("touch always"), shell("touch elsewhere")))
	for i, answer := range []string{"y\n", "what?\n", "n\n", "a\n"} {
		term.await("Allow it?", i+1)
		term.press(answer)
	}
	term.await("Allow it?", 5)
	g.decide(must(g.Client.Approvals(t.Context(), client.ApprovalQuery{State: "pending"})).Approvals[0], "approved")
	equal(t, "the exit", term.wait(), nil)
	equal(t, "the files", g.file("yes")+g.file("always")+g.file("elsewhere")+g.file("no"), absent)
	contains(t, g.cli(0, "approvals", "list", "--state", "standing"), "touch always")
	lacks(t, "the terminal", term.shown.String(), "\x1b")
}

func TestTypingAheadApprovesNothing(t *testing.T) {
	t.Parallel()
	for name, early := range map[string]string{"lines": "yes\nyes\nyes\n", "an unfinished line": "yes"} {
		t.Run(name, func(t *testing.T) {
			typed := make(chan struct{})
			g := start(t, setup{agent: unconfined, script: func(r modeltest.Request) *modeltest.Turn {
				turn := obey(r)
				turn.Hold = typed
				return &turn
			}})
			term := g.runOnTerminal(do(shell("touch m")))
			term.press(early)
			term.await("yes", strings.Count(early, "yes"))
			close(typed)
			term.await("Allow it?", 1)
			term.press("\nn\n")
			equal(t, "the exit", term.wait(), nil)
			equal(t, "m", g.file("m"), absent)
		})
	}
}
