package operations

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"reins/internal/expect"
	"reins/internal/reinstest"
)

// typeInto runs reins init on a pseudo-terminal.
func typeInto(t *testing.T, g *reinstest.Gateway, keys string) (shown string, exit int) {
	user, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	expect.OK(t, err)
	defer func() { _ = user.Close() }()
	n, err := unix.IoctlGetUint32(int(user.Fd()), unix.TIOCGPTN)
	expect.OK(t, err, unix.IoctlSetPointerInt(int(user.Fd()), unix.TIOCSPTLCK, 0))
	program, err := os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0)
	expect.OK(t, err)
	defer func() { _ = program.Close() }()
	var out strings.Builder
	cmd := g.Command("init")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = program, &out, &out
	_, err = io.WriteString(user, keys)
	expect.OK(t, err)
	_ = cmd.Run()
	return out.String(), cmd.ProcessState.ExitCode()
}

func TestInitAsks(t *testing.T) {
	t.Parallel()
	g := bare(t)
	shown, exit := typeInto(t, g, "ollama\n\x04")
	expect.Equal(t, "the status after Ctrl-D", exit, 1)
	expect.Contains(t, shown, "nothing was written")

	shown, exit = typeInto(t, g, "gemini\nOllama\n\nqwen3\n\ntelegram\n@me\n123456\n")
	expect.Equal(t, "the status", exit, 0)
	expect.Contains(t, shown, "choose one of", "[llama3.2]", "must be a numeric user id", "export TELEGRAM_BOT_TOKEN=")
	expect.Contains(t, read(t, filepath.Join(g.Dir, "home", ".reins", "reins.yaml")), `model: "qwen3"`, "http://127.0.0.1:11434/v1", `owner: "123456"`)
}
