package operations

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func TestInitLeadsToARun(t *testing.T) {
	t.Parallel()
	g := newWithoutConfig(t)
	model := modeltest.New(t, modeltest.Say("it works"))
	expect.Contains(t, expectExit(t, g, 2, "init", "--workspace", "~"), "--workspace:", "narrower folder")
	output := expectExit(t, g, 0, "init", "--provider", "anthropic", "--base-url", model.URL, "--workspace", "work")
	file := filepath.Join(g.Dir, "home", ".reins", "reins.yaml")
	expect.Contains(t, output, file, "export ANTHROPIC_API_KEY=", "reins doctor", "reins serve")
	info, err := os.Stat(file)
	expect.OK(t, err)
	expect.Equal(t, "its mode", info.Mode().Perm(), 0o600)

	edit(t, file, func(s string) string { return s + "listen: " + strings.TrimPrefix(g.URL, "http://") + "\n" })
	written := read(t, file)
	expect.Contains(t, expectExit(t, g, 1, "doctor"), "reins.yaml:", "ANTHROPIC_API_KEY is not set")
	g.Env = append(g.Env, "ANTHROPIC_API_KEY="+reinstest.ProviderKey)
	expect.Contains(t, expectExit(t, g, 0, "doctor"), "answers", g.Workspace)
	expect.Contains(t, expectExit(t, g, 0, "run", "hello"), "it works")
	expect.Contains(t, expectExit(t, g, 1, "init", "--provider", "none"), "is left as it is")
	expect.Equal(t, "the file", read(t, file), written)

	expect.Contains(t, expectExit(t, g, 0, "init", "--config", "my conf/r.yaml", "--data-dir", "other"), "reins --config '"+g.Dir+"/my conf/r.yaml' serve")
	second := read(t, filepath.Join(g.Dir, "my conf", "r.yaml"))
	expect.Contains(t, second, `"${ANTHROPIC_API_KEY}"`, filepath.Join(g.Dir, "other"))
	expect.Lacks(t, second, reinstest.ProviderKey)
}
