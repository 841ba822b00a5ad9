package sandbox_test

import (
	"os"
	"testing"

	"reins/internal/host/sandbox"
	"reins/internal/testkit/expect"
)

func TestCheck(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, ".", "state/data/token", "")
	writeFile(t, ".", "work/file", "")
	for name, target := range map[string]string{
		"alias": "state", "dangling": "later", "loop": "loop", "work/out": "../elsewhere", "work/reins.yaml": "../real.yaml",
	} {
		expect.OK(t, os.Symlink(target, name))
	}
	type paths = []string
	for name, c := range map[string]struct {
		sandbox.Profile
		want string
	}{
		"apart":                     {sandbox.Profile{Workspace: "work"}, ""},
		"a like name":               {sandbox.Profile{Workspace: "state/dat"}, ""},
		"workspace in the data":     {sandbox.Profile{Workspace: "state/data/workspaces/a", Read: paths{"state/data/workspaces/a/b"}}, ""},
		"a loop":                    {sandbox.Profile{Workspace: "work", Read: paths{"loop"}}, ""},
		"no workspace":              {sandbox.Profile{}, "no workspace"},
		"workspace is the data":     {sandbox.Profile{Workspace: "state/data/"}, "contains"},
		"workspace holds the data":  {sandbox.Profile{Workspace: "."}, "contains"},
		"by a link":                 {sandbox.Profile{Workspace: "alias"}, "contains"},
		"by a dangling link":        {sandbox.Profile{Workspace: "dangling", Hidden: paths{"later/data"}}, "contains"},
		"read the root":             {sandbox.Profile{Workspace: "work", Read: paths{"/"}}, "contains"},
		"write above the data":      {sandbox.Profile{Workspace: "work", Write: paths{"work/../state"}}, "contains"},
		"read in the data":          {sandbox.Profile{Workspace: "work", Read: paths{"state/data/token"}}, "is inside"},
		"read by the agent's link":  {sandbox.Profile{Workspace: "work", Read: paths{"work/out"}}, "could change"},
		"hide by the agent's link":  {sandbox.Profile{Workspace: "work", Hidden: paths{"work/reins.yaml"}}, "could change"},
		"write by the agent's link": {sandbox.Profile{Workspace: "work", Write: paths{"work/out"}}, "could change"},
		"temp by the agent's link":  {sandbox.Profile{Workspace: "other", Home: "work", Temp: "work/out"}, "could change"},
		"home in the data":          {sandbox.Profile{Workspace: "work", Home: "state/data/homes/a", Temp: "state/data/temp/a"}, ""},
		"home holds the data":       {sandbox.Profile{Workspace: "work", Home: "state"}, "contains"},
		"masks without a sandbox":   {sandbox.Profile{Workspace: "work", Masked: paths{"work/file"}}, "sandbox: off"},
		"too many paths":            {sandbox.Profile{Workspace: "work", ReadOnly: make(paths, sandbox.MaxProtectedPaths+1)}, "can protect 5000"},
		"a negative limit":          {sandbox.Profile{Workspace: "work", Limits: sandbox.Limits{Disk: -1}}, "negative"},
		"no such port":              {sandbox.Profile{Workspace: "work", Connect: []int{0}}, "port 0"},
	} {
		t.Run(name, func(t *testing.T) {
			c.Off = true
			c.Hidden = append(c.Hidden, "state/data", "")
			if c.want == "" {
				expect.OK(t, c.Check())
			} else {
				wantError(t, c.Check(), c.want)
			}
		})
	}
}

func TestStartsConfinedOrNotAtAll(t *testing.T) {
	s := sandbox.Support()
	t.Log(s)
	secret := writeFile(t, t.TempDir(), "token", "secret")
	p, err := sandbox.Start(sandbox.Command{Argv: []string{"cat", secret}}, sandbox.Profile{Workspace: t.TempDir()})
	if !s.Files {
		wantError(t, err, "`sandbox: off`")
		return
	}
	expect.OK(t, err)
	if p.ExitCode() != 1 {
		t.Errorf("cat exited with %d, want 1", p.ExitCode())
	}
}
