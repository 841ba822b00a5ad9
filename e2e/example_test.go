package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"reins/internal/testkit/expect"
)

func TestTheGoExampleWorksInAModuleOfItsOwn(t *testing.T) {
	g := start(t, "")
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "main.go"), string(expect.Must(os.ReadFile("../examples/go-client/main.go"))))
	do := func(program string, args ...string) (string, error) {
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir = dir
		cmd.Env = append(os.Environ(), "REINS_URL="+g.URL, "REINS_TOKEN="+g.Token, "GOPROXY=off")
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	for _, args := range [][]string{
		{"mod", "init", "example"},
		{"mod", "edit", "-require", "reins@v0.0.0", "-replace", "reins=" + expect.Must(filepath.Abs(".."))},
		{"build", "-mod=mod"},
	} {
		if out, err := do("go", args...); err != nil {
			t.Fatalf("go %v: %v\n%s", args, err, out)
		}
	}
	out, err := do("./example", "main", "hello")
	expect.OK(t, err)
	expect.Contains(t, out, "re: hello\nsucceeded, for $0.000")

	out, err = do("./example", "main", "fail")
	expect.Equal(t, "it failed", err != nil, true)
	expect.Contains(t, out, "boom")
}
