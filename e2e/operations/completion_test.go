package operations

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func TestCompletionInBash(t *testing.T) {
	t.Parallel()
	g := newWithoutConfig(t)
	bin := t.TempDir()
	expect.OK(t, os.Symlink(reinstest.Binary(), filepath.Join(bin, "reins")), os.WriteFile(filepath.Join(g.Dir, "w 1.backup"), nil, 0o600))
	// The words are as bash splits them.
	cases := [][2]string{
		{`ru`, "run,runners,runs"},
		{`--config runs database ''`, "move"},
		{`runs --sta`, "--state"},
		{`--json runs verdict ID ''`, "down,none,up"},
		{`approvals list --state = de`, "denied"},
		{`restore w`, "w 1.backup,work"},
		{`serve --data-dir w`, "work"},
		{`run ''`, ""},
	}
	script := `eval "$(reins completion bash)"; complete -p reins` + "\n"
	want := "complete -F _reins reins\n"
	for _, c := range cases {
		script += `COMP_WORDS=(reins ` + c[0] + `); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _reins; printf '%s\n' "${COMPREPLY[@]}" | sort | paste -sd, -` + "\n"
		want += c[1] + "\n"
	}
	bash := exec.CommandContext(t.Context(), "bash", "--norc", "-c", script)
	bash.Dir = g.Dir
	bash.Env = append(g.Env, "PATH="+bin+":"+os.Getenv("PATH"))
	out, err := bash.CombinedOutput()
	expect.OK(t, err)
	expect.Equal(t, "the choices", string(out), want)
}

func TestCompletionScriptsParse(t *testing.T) {
	t.Parallel()
	for _, shell := range []string{"zsh", "fish"} {
		t.Run(shell, func(t *testing.T) {
			if _, err := exec.LookPath(shell); err != nil {
				t.Skip(shell + " is not installed")
			}
			g := newWithoutConfig(t)
			parse := exec.CommandContext(t.Context(), shell, "-n")
			parse.Env = g.Env
			parse.Stdin = strings.NewReader(expectExit(t, g, 0, "completion", shell))
			if out, err := parse.CombinedOutput(); err != nil {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
}
