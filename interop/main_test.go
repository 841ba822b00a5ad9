package interop

import (
	"context"
	"log"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"reins/internal/testkit/reinstest"
	"reins/interop/peer"
)

func TestMain(m *testing.M) {
	if os.Getenv(peer.Variable) == "" {
		os.Exit(m.Run()) // every test skips, so nothing is built
	}
	if err := peer.Isolate(); err != nil {
		log.Fatal(err)
	}
	reinstest.Main(m)
}

// installed returns a peer with a new home, or skips the test. Call it first.
func installed(t *testing.T, product peer.Product) *peer.Peer {
	t.Helper()
	dir := os.Getenv(peer.Variable)
	if dir == "" {
		t.Skipf("opt-in: run interop/install DIR, and set %s=DIR", peer.Variable)
	}
	p, err := peer.New(dir, product, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// bounded returns a context that ends with the test, or after two minutes in case a peer hangs.
func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// output requires a command to succeed, and returns its standard output.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.WaitDelay = 5 * time.Second
	if err := cmd.Run(); err != nil {
		t.Fatalf("%v\n%s\n%s", err, &stdout, &stderr)
	}
	return stdout.String()
}

// node returns a function that runs an ES module on Node 24 and gives what it
// printed, or skips the test. The module can import openclaw-node, openai and
// @anthropic-ai/sdk, and its arguments are process.argv.slice(1).
func node(t *testing.T) func(source string, args ...string) string {
	t.Helper()
	p := installed(t, peer.OpenClaw)
	return func(source string, args ...string) string {
		t.Helper()
		return output(t, p.Script(bounded(t), source, args...))
	}
}
