// Package reinstest drives the built reins binary as its users do: by command
// line, REST and WebSocket. A package that uses it calls Main from its TestMain.
package reinstest

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// waitTimeout bounds every wait. It is only reached when a test is about to fail.
const waitTimeout = time.Minute

var binary, moduleRoot string

// Main builds the binary, with the race detector if the tests have it, runs the
// tests and cleans up. REINS_BIN names a binary to use instead.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "reinstest")
	if err == nil {
		err = build(dir)
	}
	status := 1
	if err == nil {
		status = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, err)
	}
	_ = os.RemoveAll(dir)
	os.Exit(status)
}

func build(dir string) (err error) {
	if named := os.Getenv("REINS_BIN"); named != "" {
		binary, err = filepath.Abs(named)
		return err
	}
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return fmt.Errorf("find the module: %w", err)
	}
	binary = filepath.Join(dir, "reins")
	moduleRoot = strings.TrimSpace(string(root))
	info, ok := debug.ReadBuildInfo()
	race := ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	cmd := exec.Command("go", "build", fmt.Sprint("-race=", race), "-buildvcs=false", "-o", binary, "./cmd/reins")
	cmd.Dir = moduleRoot
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build reins: %w\n%s", err, out)
	}
	return nil
}

// watchSources reads the binary's source folders. go test records what a test reads, and so will
// not reuse a cached result after they change.
var watchSources = sync.OnceFunc(func() {
	_, _ = os.Stat(binary)
	if os.Getenv("REINS_BIN") != "" {
		return
	}
	for _, dir := range []string{"client", "cmd", "internal"} {
		_ = filepath.WalkDir(filepath.Join(moduleRoot, dir), func(string, fs.DirEntry, error) error { return nil })
	}
})

// Binary returns the binary's path.
func Binary() string {
	if binary == "" {
		panic("call reinstest.Main from TestMain")
	}
	watchSources()
	return binary
}

// Until polls a condition, and fails the test if it never holds.
func Until(t testing.TB, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitTimeout); !ok(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
