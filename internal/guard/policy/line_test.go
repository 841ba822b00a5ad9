package policy_test

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"reins/internal/core/run"
	"reins/internal/guard/policy"
)

var (
	onlyEcho = run.Policy{Rules: []run.Rule{{Action: run.ActionRunShell, Command: "echo *", Effect: run.Allow}}}
	noTouch  = run.Policy{Default: run.Allow, Rules: []run.Rule{
		{Action: run.ActionRunShell, Command: "touch *", Effect: run.Deny},
		{Action: run.ActionApplyPatch, Effect: run.Deny},
	}}
)

func evaluateLine(p run.Policy, line string) policy.Verdict {
	return policy.Evaluate(p, policy.Request{
		Action: run.ActionRunShell, Command: line,
		Resolve: func(file string) (string, bool) { return path.Clean(file), filepath.IsLocal(file) },
	})
}

type lineCase struct {
	file   string
	policy run.Policy
	want   run.Effect
	line   string
}

// lineCases reads testdata. Each file has a comment, a policy in JSON, a blank
// line, and then a case on each line: an effect and a shell line, with ⏎ for a
// line break.
func lineCases(t testing.TB) (cases []lineCase) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("no cases in testdata")
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		head, rows, _ := strings.Cut(string(text), "\n\n")
		_, settings, _ := strings.Cut(head, "\n")
		var p run.Policy
		if err := json.Unmarshal([]byte(settings), &p); err != nil || policy.Check(p) != nil {
			t.Fatal(file, err, policy.Check(p))
		}
		for row := range strings.Lines(rows) {
			if want, line, ok := strings.Cut(row, " "); ok && want != "#" {
				cases = append(cases, lineCase{file, p, run.Effect(want), strings.ReplaceAll(strings.TrimSpace(line), "⏎", "\n")})
			}
		}
	}
	return cases
}

func TestLines(t *testing.T) {
	for _, c := range lineCases(t) {
		if v := evaluateLine(c.policy, c.line); v.Effect != c.want {
			t.Errorf("%s: %q: got %v, want %s", c.file, c.line, v, c.want)
		}
	}
}

func TestLinesOverALimitAsk(t *testing.T) {
	for _, line := range []string{
		"echo " + strings.Repeat("a", 32<<10),
		"echo" + strings.Repeat(" a", 4096),
		strings.Repeat("(", 2049),
		strings.Repeat("eval ", 9) + "echo",
		strings.Repeat("env -a ", 2000) + "echo",
		strings.Repeat("xargs -a ", 2000) + "echo",
	} {
		if v := evaluateLine(onlyEcho, line); v.Effect != run.Ask {
			t.Errorf("%.30q: got %v", line, v)
		}
		if v := evaluateLine(noTouch, line); v.Effect != run.Ask || !strings.Contains(v.Reason, "limit") {
			t.Errorf("%.30q: got %v", line, v)
		}
	}
}

// Real shells run random lines that a policy allows, and must make no file.
// The lines have no way to name anything outside their own folder.
func TestShellsAgree(t *testing.T) {
	pieces := []string{
		" ", " ", "\n", "\n", ";", "&", "|", "'", "'", `"`, `"`, `\`, "\\\n", "`", "$", "$(", "(", ")", ")", "{ ", "}", "${x", ":-", "#",
		"<", ">", "&>", "2>&1", "<<E\n", "<<'E'\n", "\nE\n", "$'", "\r", "a", "x=", "echo ", "echo ", "touch m", "touch m", " >m",
		"eval ", "env ", "sh -c ",
	}
	for _, shell := range []string{"dash", "bash"} {
		t.Run(shell, func(t *testing.T) {
			if _, err := exec.LookPath(shell); err != nil {
				t.Skip(err)
			}
			random := rand.New(rand.NewPCG(1, 2))
			dir := t.TempDir()
			for ran := 0; ran < 300; {
				line := "echo "
				for range 2 + random.IntN(8) {
					line += pieces[random.IntN(len(pieces))]
				}
				if !strings.Contains(line, "m") || evaluateLine(onlyEcho, line).Effect != run.Allow && evaluateLine(noTouch, line).Effect != run.Allow {
					continue
				}
				ran++
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
				cmd := exec.CommandContext(ctx, shell, "-c", line)
				cmd.Dir = dir
				cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
				_, _ = cmd.CombinedOutput() // many lines fail; only what they leave counts
				cancel()
				if made, _ := os.ReadDir(dir); len(made) > 0 {
					t.Errorf("%q was allowed, and made %v", line, made)
					dir = t.TempDir()
				}
			}
		})
	}
}

func FuzzEvaluate(f *testing.F) {
	for _, c := range lineCases(f) {
		f.Add(c.line)
	}
	reason := regexp.MustCompile(`^(default|rule \d( might match)?|a redirect might leave the workspace)(, for a redirect|: the line [\w ,]+)?$`)
	f.Fuzz(func(t *testing.T, line string) {
		policy.Grantable(line)
		for _, p := range []run.Policy{onlyEcho, noTouch} {
			if v := evaluateLine(p, line); !reason.MatchString(v.Reason) {
				t.Errorf("%q: the reason is %q", line, v.Reason)
			}
			if v := evaluateLine(p, "touch m\n"+line); v.Effect == run.Allow {
				t.Errorf("%q hides the command before it", line)
			}
		}
		if v := evaluateLine(run.Policy{Default: run.Deny}, line); v.Effect != run.Deny {
			t.Errorf("%q: got %v with no rule to allow it", line, v)
		}
	})
}
