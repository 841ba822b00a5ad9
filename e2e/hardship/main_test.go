// Package hardship tests the built binary on a failing database, and under clients that
// send too much or read nothing. With REINS_HARDSHIP=full, and without the race detector,
// the crowds are of full size, and the gateway is capped at 512 MiB.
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

// startAfterShell starts the gateway by a command that ends in sh, once that has run a line.
func startAfterShell(g *reinstest.Gateway, line string, wrapper ...string) *reinstest.Gateway {
	cmd := g.Command("serve")
	cmd.Args = append(append(wrapper, "sh", "-c", line+` && exec "$0" "$@"`), cmd.Args...)
	cmd.Path, cmd.Err = exec.LookPath(cmd.Args[0])
	return g.StartCommand(cmd)
}

// startCapped starts a gateway that dies if it maps over 512 MiB of memory.
func startCapped(t *testing.T, yaml string) *reinstest.Gateway {
	if !full {
		t.Parallel()
		return reinstest.New(t, yaml).Start()
	}
	return startAfterShell(reinstest.New(t, yaml), "ulimit -d 524288")
}

// requirePeakWithinCap counts the mapped binary too, which the cap does not.
func requirePeakWithinCap(t *testing.T, g *reinstest.Gateway) {
	if !full {
		return
	}
	status := expect.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", g.Process().Pid)))
	kib := expect.Must(strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1])))
	t.Logf("peak RSS: %d MiB", kib>>10)
	expect.Equal(t, "the peak is within the cap", kib < 512<<10, true)
}

func requireRunSucceeds(t *testing.T, g *reinstest.Gateway) {
	t.Helper()
	expect.Equal(t, "an ordinary run", g.Run(client.RunRequest{Agent: "echo", Message: "still here"}).Output, "Echo: still here")
}

// dial sends some text on a connection that takes little before it is read.
func dial(t *testing.T, g *reinstest.Gateway, text string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(g.URL, "http://"))
	expect.OK(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.(*net.TCPConn).SetReadBuffer(64 << 10)
	_, _ = conn.Write([]byte(text)) // it may be turned out at once
	return conn
}
