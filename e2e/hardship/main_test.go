// Package hardship tests the built binary on a failing database, and under clients that send too
// much or read nothing. With REINS_HARDSHIP=full the tests use many more clients, and cap the
// gateway's memory at 512 MiB. Run that mode without the race detector.
package hardship

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"reins/client"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func TestMain(m *testing.M) { reinstest.Main(m) }

var full = os.Getenv("REINS_HARDSHIP") == "full"

func scaled(quick, original int) int {
	if full {
		return original
	}
	return quick
}

// startAfterShell starts the gateway from a shell that first runs line. wrapper, if given, is a
// command that runs the shell.
func startAfterShell(g *reinstest.Gateway, line string, wrapper ...string) *reinstest.Gateway {
	cmd := g.Command("serve")
	cmd.Args = append(append(wrapper, "sh", "-c", line+` && exec "$0" "$@"`), cmd.Args...)
	cmd.Path, cmd.Err = exec.LookPath(cmd.Args[0])
	return g.StartCommand(cmd)
}

// startCapped starts a gateway. In full mode, the gateway dies if it allocates over 512 MiB.
func startCapped(t *testing.T, yaml string) *reinstest.Gateway {
	if !full {
		t.Parallel()
		return reinstest.New(t, yaml).Start()
	}
	return startAfterShell(reinstest.New(t, yaml), "ulimit -d 524288")
}

// requirePeakWithinCap checks peak RSS in full mode. That is stricter than the cap, because RSS
// includes the mapped binary.
func requirePeakWithinCap(t *testing.T, g *reinstest.Gateway) {
	if !full {
		return
	}
	peak := peakMiB(g)
	t.Logf("peak RSS: %d MiB", peak)
	expect.Equal(t, "the peak is within the cap", peak < 512, true)
}

// peakMiB returns the gateway's peak RSS so far. It works only on Linux.
func peakMiB(g *reinstest.Gateway) int {
	status := expect.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", g.Process().Pid)))
	return expect.Must(strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))) >> 10
}

func requireRunSucceeds(t *testing.T, g *reinstest.Gateway) {
	t.Helper()
	expect.Equal(t, "an ordinary run", g.Run(client.RunRequest{Agent: "echo", Message: "still here"}).Output, "Echo: still here")
}

// dial sends text on a new connection with a small receive buffer, so that an unread response soon
// blocks the gateway's writes.
func dial(t *testing.T, g *reinstest.Gateway, text string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(g.URL, "http://"))
	expect.OK(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.(*net.TCPConn).SetReadBuffer(64 << 10)
	_, _ = conn.Write([]byte(text)) // the gateway may close the connection at once
	return conn
}
