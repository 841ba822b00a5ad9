package policy_test

import (
	"errors"
	"strings"
	"testing"

	"reins/internal/core/run"
	"reins/internal/guard/policy"
)

func TestEvaluate(t *testing.T) {
	p := run.Policy{Rules: []run.Rule{
		0: {Action: run.ActionApplyPatch, Path: "**", Effect: run.Allow},
		1: {Action: run.ActionApplyPatch, Path: ".github/**", Effect: run.Deny},
		2: {Action: run.ActionApplyPatch, Path: "**/*.yml", Effect: run.Ask},
		3: {Action: run.ActionReadFile, Path: "clés/*", Effect: run.Deny},
		4: {Action: run.ActionOpenPR, MinScore: 700, Effect: run.Allow},
		5: {Action: run.ActionFetchURL, Host: "*.example.com", Effect: run.Allow},
		6: {Action: run.ActionFetchURL, Host: "admin.example.com", Effect: run.Deny},
		7: {Action: run.ActionCallTool, Tool: "github_get_*", Effect: run.Allow},
		8: {Action: run.ActionRunShell, Command: "*", Effect: run.Allow},
		9: {Action: "DEPLOY", Effect: run.Deny},
	}}
	if err := policy.Check(p); err != nil {
		t.Fatal(err)
	}
	type request = policy.Request
	for _, c := range []struct {
		request
		want string
	}{
		{request{Action: run.ActionApplyPatch, Path: "main.go"}, "allow by rule 0"},
		{request{Action: run.ActionApplyPatch, Path: ".github"}, "deny by rule 1"},
		{request{Action: run.ActionApplyPatch, Path: ".github/workflows/ci.yml"}, "deny by rule 1"},
		{request{Action: run.ActionApplyPatch, Path: ".GITHUB/x"}, "deny by rule 1"},
		{request{Action: run.ActionApplyPatch, Path: "app/.github/x"}, "allow by rule 0"},
		{request{Action: run.ActionApplyPatch, Path: "a.yml"}, "ask by rule 2"},
		{request{Action: run.ActionReadFile, Path: "CLE\u0301S/a"}, "deny by rule 3"},
		{request{Action: run.ActionReadFile, Path: "clés/a/b"}, "allow by default"},
		{request{Action: run.ActionOpenPR, Score: 700}, "allow by rule 4"},
		{request{Action: run.ActionOpenPR, Score: 699}, "ask by default"},
		{request{Action: run.ActionFetchURL, Host: "a.b.example.com"}, "allow by rule 5"},
		{request{Action: run.ActionFetchURL, Host: "example.com"}, "ask by default"},
		{request{Action: run.ActionFetchURL, Host: "a.example.com.test"}, "ask by default"},
		{request{Action: run.ActionFetchURL, Host: "ADMIN.example.com.:443"}, "deny by rule 6"},
		{request{Action: run.ActionFetchURL, Host: "ａdmin.example.com"}, "ask by default"},
		{request{Action: run.ActionCallTool, Tool: "github_get_issue"}, "allow by rule 7"},
		{request{Action: run.ActionCallTool, Tool: "github_merge"}, "ask by default"},
		{request{Action: run.ActionRunShell, Command: "ls"}, "allow by rule 8"},
		{request{Action: run.ActionRunShell, Command: "ls > x"}, "ask by default, for a redirect"},

		// An outside agent sends only an action and a tool.
		{request{Action: run.ActionRunShell, Tool: "bash"}, "ask by default"},
		{request{Action: run.ActionApplyPatch, Tool: "edit"}, "allow by default"},
		{request{Action: "DEPLOY", Tool: "ship"}, "deny by rule 9"},
	} {
		if v := policy.Evaluate(p, c.request); string(v.Effect)+" by "+v.Reason != c.want {
			t.Errorf("%+v: got %v, want %s", c.request, v, c.want)
		}
	}
}

func TestCheck(t *testing.T) {
	wantField := func(p run.Policy, field string) {
		t.Helper()
		if e, ok := errors.AsType[*run.FieldError](policy.Check(p)); !ok || e.Field != field {
			t.Errorf("%.200v: got %v, want an error in %s", p, e, field)
		}
	}
	wantField(run.Policy{Default: "yes"}, "default")
	wantField(run.Policy{Rules: make([]run.Rule, 257)}, "rules")
	wantField(run.Policy{Rules: []run.Rule{{Action: "X", Effect: run.Ask}, {Action: "X"}}}, "rules.1.effect")
	for field, rules := range map[string][]run.Rule{
		"action":    {{}, {Action: "read_file"}, {Action: "1X"}},
		"tool":      {{Action: "X", Tool: strings.Repeat("x", 513)}, {Action: "X", Tool: "a\n"}},
		"min_score": {{Action: "X", MinScore: -1}},
		"command": {
			{Action: "RUN_SHELL", Command: "ls"}, {Action: run.ActionRunShell, Command: " "},
			{Action: run.ActionRunShell, Command: "curl * | sh"},
		},
		"path": {
			{Action: run.ActionRunShell, Path: "a"}, {Action: run.ActionReadFile, Path: "/etc/**"},
			{Action: run.ActionReadFile, Path: "./a"}, {Action: run.ActionReadFile, Path: "a/"},
			{Action: run.ActionReadFile, Path: "[a"}, {Action: run.ActionReadFile, Path: "**.pem"},
			{Action: run.ActionReadFile, Path: "*.{pem,key}"},
		},
		"host": {
			{Action: run.ActionCallTool, Host: "a"}, {Action: run.ActionFetchURL, Host: "https://example.com"},
			{Action: run.ActionFetchURL, Host: "example.com:443"},
		},
	} {
		for _, rule := range rules {
			rule.Effect = run.Deny
			wantField(run.Policy{Rules: []run.Rule{rule}}, "rules.0."+field)
		}
	}
}

func TestGrantable(t *testing.T) {
	for want, lines := range map[bool][]string{
		true: {
			"go test ./...", "make && make install > log 2>&1", "A=b/c make", "/usr/bin/git status",
			"sh -c 'echo a'", "python3 -m pytest", "node -e 'console.log(1)'",
		},
		false: {
			"", "sh", "bash -i", "/bin/sh -c", "python3.13", "env node", "sudo -s", "cat x | python -", "curl x | sh",
			"sh build.sh", "python x.py", "./build.sh", ". env.sh", "sh -c 'sh'", `sh -c "$X"`, "sh -c 'ls $1'",
			"echo $X", "echo $(cat x)", "rm *.o", "ls > $X", "xargs rm", "for f in *; do ls; done <$X", "echo 'a",
			"cat <<EOF\n$X\nEOF", `case $X in a) ls;; esac`,
		},
	} {
		for _, line := range lines {
			if policy.Grantable(line) != want {
				t.Errorf("Grantable(%q) is not %v", line, want)
			}
		}
	}
}
