package operations

import (
	"io"
	"path/filepath"
	"strings"
	"testing"

	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

// initOnTerminal runs reins init on a pseudo-terminal.
func initOnTerminal(t *testing.T, g *reinstest.Gateway, keys string) (shown string, exit int) {
	user, program := reinstest.Terminal(t)
	var out strings.Builder
	cmd := g.Command("init")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = program, &out, &out
	expect.Must(io.WriteString(user, keys))
	_ = cmd.Run()
	return out.String(), cmd.ProcessState.ExitCode()
}

func TestInitAsks(t *testing.T) {
	t.Parallel()
	g := newWithoutConfig(t)
	shown, exit := initOnTerminal(t, g, "ollama\n\x04")
	expect.Equal(t, "the status after Ctrl-D", exit, 1)
	expect.Contains(t, shown, "nothing was written")

	shown, exit = initOnTerminal(t, g, "bard\nOllama\n\nqwen3\n\ntelegram\n@me\n123456\n")
	expect.Equal(t, "the status", exit, 0)
	expect.Contains(t, shown, "choose one of", "[llama3.2]", "must be a numeric user id", "export TELEGRAM_BOT_TOKEN=")
	expect.Contains(t, read(t, filepath.Join(g.Dir, "home", ".reins", "reins.yaml")), `model: "qwen3"`, "http://127.0.0.1:11434", `owner: "123456"`)
}

func TestTheSignInLinkIsShownOnATerminalAndNeverLogged(t *testing.T) {
	t.Parallel()
	g := reinstest.New(t, "").Start()
	g.Stop()
	expect.Contains(t, g.Log(), "`reins console`")
	expect.Lacks(t, g.Log(), "/signin#")

	user, program := reinstest.Terminal(t)
	serve := g.Command("serve")
	serve.Stdout = program
	expect.OK(t, serve.Start())
	t.Cleanup(func() { _ = serve.Wait() })
	var shown reinstest.Output
	go func() { _, _ = io.Copy(&shown, user) }()
	reinstest.Until(t, "the link is shown", func() bool { return strings.Contains(shown.String(), g.URL+"/signin#") })
}
