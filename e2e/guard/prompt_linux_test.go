package guard

import (
	"io"
	"strings"
	"testing"

	"reins/client"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

// terminal is the user's side of a pseudo-terminal with reins run on it.
type terminal struct {
	t     *testing.T
	keys  io.Writer
	shown reinstest.Output
	wait  func() error
}

func (g *fixture) runOnTerminal(message string) *terminal {
	user, program := reinstest.Terminal(g.t)
	cmd := g.Command("run", "--agent", "main", message)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = program, program, program
	expect.Must(0, cmd.Start())
	term := &terminal{t: g.t, keys: user, wait: cmd.Wait}
	go func() { _, _ = io.Copy(&term.shown, user) }()
	return term
}

func (term *terminal) press(keys string) { expect.Must(io.WriteString(term.keys, keys)) }

func (term *terminal) await(text string, times int) {
	term.t.Helper()
	reinstest.Until(term.t, "the terminal shows "+text, func() bool { return strings.Count(term.shown.String(), text) >= times })
}

func TestPrompt(t *testing.T) {
	g := start(t, setup{agent: unconfined})
	term := g.runOnTerminal(callsMessage(shell("touch yes"), shell("touch no # \x1b[2K"), shell("touch always"), shell("touch elsewhere")))
	for i, answer := range []string{"y\n", "what?\n", "n\n", "a\n"} {
		term.await("Allow it?", i+1)
		term.press(answer)
	}
	term.await("Allow it?", 5)
	g.decide(expect.Must(g.Client.Approvals(t.Context(), client.ApprovalQuery{State: "pending"})).Approvals[0], "approved")
	expect.Equal(t, "the exit", term.wait(), nil)
	expect.Equal(t, "the files", g.file("yes")+g.file("always")+g.file("elsewhere")+g.file("no"), absent)
	expect.Contains(t, g.cli(0, "approvals", "list", "--state", "standing"), "touch always")
	expect.Lacks(t, term.shown.String(), "\x1b")
	expect.Contains(t, term.shown.String(), "Why you are asked: ", "[y]es, once; this [r]un; [a]lways; [n]o", `"what?" is not one`, "approvals revoke")
}

func TestTypingAheadApprovesNothing(t *testing.T) {
	t.Parallel()
	for name, early := range map[string]string{"lines": "yes\nyes\nyes\n", "an unfinished line": "yes"} {
		t.Run(name, func(t *testing.T) {
			typed := make(chan struct{})
			g := start(t, setup{agent: unconfined, script: func(r modeltest.Request) *modeltest.Turn {
				turn := defaultTurn(r)
				turn.Hold = typed
				return &turn
			}})
			term := g.runOnTerminal(callsMessage(shell("touch m")))
			term.press(early)
			term.await("yes", strings.Count(early, "yes"))
			close(typed)
			term.await("Allow it?", 1)
			term.press("\nn\n")
			expect.Equal(t, "the exit", term.wait(), nil)
			expect.Equal(t, "m", g.file("m"), absent)
		})
	}
}
