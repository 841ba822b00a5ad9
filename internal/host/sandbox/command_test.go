package sandbox_test

import (
	"bytes"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"reins/internal/host/sandbox"
)

func TestEnvironmentIsAnAllowlist(t *testing.T) {
	t.Setenv("PROVIDER_KEY", "secret")
	t.Setenv("LC_TIME", "C")
	t.Setenv("TZ", "UTC")
	forEachMode(t, allModes, func(b *fixture) {
		b.env = map[string]string{"EXTRA": "a=b", "LANG": "C"}
		got := strings.Split(b.wantSuccess([]string{"env"}), "\n")
		for _, entry := range got {
			name, _, _ := strings.Cut(entry, "=")
			if !slices.Contains([]string{"PATH", "HOME", "TMPDIR", "LANG", "TZ", "EXTRA"}, name) && !strings.HasPrefix(name, "LC_") {
				b.Errorf("the child inherited %s", name)
			}
		}
		for _, want := range []string{"EXTRA=a=b", "LANG=C", "LC_TIME=C", "TZ=UTC", "PATH=" + os.Getenv("PATH")} {
			if !slices.Contains(got, want) {
				b.Errorf("the child lacks %s", want)
			}
		}
	})
}

func TestHomeIsPrivateAndRemoved(t *testing.T) {
	forEachMode(t, allModes, func(b *fixture) {
		home := b.wantSuccess(sh(`cd; mkdir -p mod/a "$TMPDIR/b"; touch mod/a/f; chmod 555 mod/a; chmod 0 mod; chmod 500 .; echo "$HOME"`))
		if home == os.Getenv("HOME") {
			b.Fatal("the child has the user's home")
		}
		wantGone(b.T, home)
	})
}

func TestStreamsAndExitCodes(t *testing.T) {
	forEachMode(t, allModes, func(b *fixture) {
		var out, errs bytes.Buffer
		p := b.start(sandbox.Command{Argv: sh("cat; echo e >/dev/stderr; exit 7"), Stdin: strings.NewReader("in"), Stdout: &out, Stderr: &errs})
		if code := b.wait(p); code != 7 || out.String() != "in" || errs.String() != "e\n" {
			b.Errorf("exit %d, stdout %q, stderr %q", code, &out, &errs)
		}
		endless, w := io.Pipe()
		defer func() { _ = w.Close() }()
		if code := b.wait(b.start(sandbox.Command{Argv: sh("kill -KILL $$"), Stdin: endless})); code != 137 {
			b.Errorf("exit %d, want 137", code)
		}
	})
}

func TestAProgramRunsWhereverItIs(t *testing.T) {
	forEachMode(t, allModes, func(b *fixture) {
		writeFile(b.T, b.Workspace, "local", "#!/bin/sh")
		b.wantSuccess([]string{"./local"})
		b.wantSuccess([]string{writeFile(b.T, b.TempDir(), "agent", "#!/bin/sh")})
	})
}

func TestAFailedStartSaysWhyAndLeavesNothing(t *testing.T) {
	forEachMode(t, allModes, func(b *fixture) {
		orphan := writeFile(b.T, b.TempDir(), "orphan", "#!/no/such/shell")
		data := b.TempDir()
		temp := b.TempDir()
		b.Setenv("TMPDIR", temp)
		b.Hidden = []string{data}
		cases := map[string]sandbox.Command{
			"no program":                 {},
			"cannot run no-such-program": {Argv: []string{"no-such-program"}},
			"cannot run /no/such":        {Argv: []string{"/no/such"}},
			"cannot run " + orphan:       {Argv: []string{orphan}},
			"record the child's pid":     {Argv: helperCommand("stubborn"), PIDFile: data + "/no/pid"},
		}
		if !b.Off {
			cases["out of the data folder"] = sandbox.Command{Argv: []string{writeFile(b.T, data, "agent", "#!/bin/sh")}}
		}
		for want, c := range cases {
			_, err := b.tryStart(c)
			wantError(b.T, err, want)
		}
		if left, _ := os.ReadDir(temp); len(left) > 0 {
			b.Errorf("left %v", left)
		}
	})
}
