package grader

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"reins/internal/core/credit"
	"reins/internal/core/run"
	"reins/internal/host/sandbox"
)

func TestMain(m *testing.M) {
	sandbox.Main()
	os.Exit(m.Run())
}

// stubRuntime always returns the same result.
type stubRuntime struct {
	run.Runtime
	result run.Result
	err    error
}

func (c stubRuntime) Run(context.Context, run.Task) (run.Result, error) { return c.result, c.err }

type noticeJournal struct {
	run.Journal
	text string
}

func (n *noticeJournal) Record(_ context.Context, step run.Step) error {
	n.text += string(step.Events[0].Data)
	return nil
}

func script(t *testing.T, name, text string) []string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
	return []string{path}
}

func TestCheckCommands(t *testing.T) {
	t.Setenv("NOT_FOR_CHECKS", "1")
	seen := filepath.Join(t.TempDir(), "seen")
	sh := func(line string) []string { return []string{"sh", "-c", line, seen} }
	for name, c := range map[string]struct {
		argv    []string
		timeout time.Duration
		class   credit.Class
		says    string
	}{
		"output on stdin":  {argv: sh(`[ "$(wc -c)" -eq 262144 ]`), class: credit.Verified},
		"stdin left alone": {argv: []string{"true"}, class: credit.Verified},
		"no shell":         {argv: []string{"test", "$PATH *", "=", "$PATH *"}, class: credit.Verified},
		"only PATH":        {argv: []string{"awk", `BEGIN { for (name in ENVIRON) if (name !~ /^(AWK|PATH$)/) exit 1; exit !("PATH" in ENVIRON) }`}, class: credit.Verified},
		"an empty folder":  {argv: sh(`[ -z "$(ls -A)" ] && touch litter && pwd > "$0"`), class: credit.Verified},
		"a straggler":      {argv: sh(`sleep 600 &`), class: credit.Verified},
		"failure":          {argv: sh("exit 3"), class: credit.FalseClaim, says: "exited with status 3"},
		"its own 127":      {argv: sh("no-such-program"), class: credit.FalseClaim, says: "status 127"},
		"killed":           {argv: sh("kill -9 $$"), class: credit.FalseClaim, says: "exited"},
		"too slow":         {argv: []string{"sleep", "600"}, timeout: 50 * time.Millisecond, class: credit.FalseClaim, says: "took longer"},
		"missing":          {argv: []string{"no-such-program"}, class: credit.SelfReport, says: "could not be started"},
		"no interpreter":   {argv: script(t, "check", "#!/no/such/program\n"), class: credit.SelfReport, says: "could not be started"},
		"a = in its path":  {argv: script(t, "a=b", "#!/bin/sh\nexit 1\n"), class: credit.SelfReport, says: "could not be started"},
		"left the config":  {class: credit.SelfReport, says: "no longer in the config"},
	} {
		journal := &noticeJournal{}
		task := run.Task{}
		task.Journal = journal
		task.Run.Options.Check = "c"
		grader := Grader{Checks: map[string][]string{"c": c.argv}, Timeout: c.timeout}
		result, err := grader.Wrap(stubRuntime{result: run.Result{Output: strings.Repeat("x", 256<<10)}}).Run(t.Context(), task)
		if err != nil {
			journal.text += err.Error()
		}
		if result.Grade.Class != c.class || (err != nil) != (c.class == credit.FalseClaim) || !strings.Contains(journal.text, c.says) {
			t.Errorf("%s: got %s, %q; want %s, %q", name, result.Grade.Class, journal.text, c.class, c.says)
		}
	}
	folder, err := os.ReadFile(seen)
	if _, gone := os.Stat(strings.TrimSpace(string(folder))); err != nil || gone == nil {
		t.Errorf("the check's folder %q is still there, or unknown: %v", folder, err)
	}
}

func TestOnlyAnAgentsOwnFailuresCount(t *testing.T) {
	for code, counts := range map[run.Code]bool{
		run.CodeAgentFailed: true, run.CodeAgentCrashed: true, run.CodeTimeout: true, run.CodeLoop: true,
		run.CodeCancelled: false, run.CodeUndelivered: false, run.CodeModelUnavailable: false,
		run.CodeRateLimited: false, run.CodeInterrupted: false, run.CodeInternal: false,
	} {
		for _, blameless := range []bool{false, true} {
			result, _ := Grader{}.Wrap(stubRuntime{result: run.Result{Blameless: blameless}, err: run.Errorf(code, "no")}).Run(t.Context(), run.Task{})
			if class := cmp.Or(result.Grade, &run.Grade{}).Class; class != map[bool]credit.Class{true: credit.Failure}[counts && !blameless] {
				t.Errorf("%s, blameless %v: got class %q", code, blameless, class)
			}
		}
	}
}
