package sandbox_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"reins/internal/testkit/expect"
)

func TestGitCommit(t *testing.T) {
	forEachMode(t, confined, func(b *fixture) {
		b.requireProgram("git")
		b.wantSuccess(sh(`git init -q; git config --global user.name A; git config --global user.email a@example.com
			echo x >file; git add file; git commit -qm first; git gc -q; git log`))
	})
}

func TestNpmTest(t *testing.T) {
	forEachMode(t, confined, func(b *fixture) {
		b.requireProgram("npm")
		b.env = map[string]string{"npm_config_update_notifier": "false"}
		writeFile(b.T, b.Workspace, "package.json", `{"scripts": {"test": "node --test"}}`)
		writeFile(b.T, b.Workspace, "a.test.js", `require("node:test")("a", () => { require("fs").writeFileSync("ran", "") })`)
		b.wantSuccess([]string{"npm", "test"})
		_, err := os.Stat(filepath.Join(b.Workspace, "ran"))
		expect.OK(b.T, err)
	})
}

const goTest = `package a

import (
	"net"
	"testing"
)

func TestPlain(t *testing.T) { t.TempDir() }

func TestServer(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err == nil {
		_, err = net.Dial("tcp", l.Addr().String())
	}
	if err != nil {
		t.Fatal(err)
	}
}
`

func TestGoTest(t *testing.T) {
	if testing.Short() {
		t.Skip("builds part of the standard library")
	}
	cache := t.TempDir()
	forEachMode(t, confined, func(b *fixture) {
		b.requireProgram("go")
		b.Write = []string{cache}
		b.env = map[string]string{"GOCACHE": cache, "CGO_ENABLED": "0"}
		writeFile(b.T, b.Workspace, "go.mod", "module a\n\ngo 1.22\n")
		writeFile(b.T, b.Workspace, "a_test.go", goTest)
		tests := map[mode]string{isolated: "Plain|Server", noNamespaces: "Plain"}[b.mode]
		if out := b.wantSuccess([]string{"go", "test", "-vet=off", "-run", tests}); !strings.Contains(out, "PASS") {
			b.Error(out)
		}
	})
}
