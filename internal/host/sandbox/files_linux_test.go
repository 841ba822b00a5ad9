package sandbox_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"reins/internal/host/sandbox"
	"reins/internal/testkit/expect"
)

func cat(path string) []string { return []string{"cat", path} }

func TestDataAndConfigAreHidden(t *testing.T) {
	forEachMode(t, confined, func(b *fixture) {
		// Everything is inside a toolchain folder, which the child can otherwise read, like /opt.
		root := b.TempDir()
		writeFile(b.T, root, "bin/tool", "")
		b.env = map[string]string{"PATH": root + "/bin:" + os.Getenv("PATH")}
		library := writeFile(b.T, root, "lib/library", "")
		config := writeFile(b.T, root, "reins.yaml", "secret")
		token := writeFile(b.T, root, "data/token", "secret")
		neighbour := writeFile(b.T, root, "data/workspaces/other/notes", "secret")
		b.Workspace = root + "/data/workspaces/mine"
		b.Hidden = []string{root + "/data", config}

		b.wantSuccess(cat(library))
		b.wantSuccess(sh("echo a >file; cat file; ls; pwd -P"))
		for _, path := range []string{config, token, neighbour, "../../token", "/proc/self/root" + token} {
			b.wantDenied(cat(path))
			b.wantDenied(sh(`echo x >>"$1"`, path))
		}
		b.wantDenied([]string{"ls", root + "/data"})
		b.wantDenied(sh(`ln -s "$1" soft; cat soft`, token))
		b.wantDenied(sh(`ln "$1" hard`, token))
	})
}

func TestWritesOnlyWhereGranted(t *testing.T) {
	forEachMode(t, confined, func(b *fixture) {
		readable := b.TempDir()
		outside := b.TempDir()
		writable := b.TempDir() + "/new"
		b.Read = []string{readable, outside + "/missing"}
		b.Write = []string{writable}
		b.wantSuccess(sh(`for d in . "$HOME" "$TMPDIR" "$1"; do mkdir "$d/a"; echo x >"$d/a/f"; mv "$d/a/f" "$d/f"; done >/dev/null`, writable))
		for _, dir := range []string{readable, outside} {
			file := writeFile(b.T, dir, "file", "kept")
			b.wantDenied(sh(`echo x >"$1/new"`, dir))
			b.wantDenied(sh(`echo x >>"$1"`, file))
			b.wantDenied([]string{"rm", file})
			b.wantDenied(helperCommand("truncate", file))
			if b.mode == isolated {
				b.wantDenied([]string{"chmod", "600", file})
			}
			wantGone(b.T, dir+"/new")
		}
		if got := b.wantSuccess(cat(readable + "/file")); got != "kept" {
			b.Errorf("read %q", got)
		}
		b.wantDenied(cat(outside + "/file"))
	})
}

func TestPathsWorkByTheNamesGiven(t *testing.T) {
	forEachMode(t, confined, func(b *fixture) {
		links := b.TempDir()
		expect.OK(b.T, os.Symlink(b.Workspace, links+"/work"))
		expect.OK(b.T, os.Symlink(writeFile(b.T, b.TempDir(), "file", ""), links+"/file"))
		b.Workspace = links + "/work"
		b.Read = []string{links + "/file"}
		b.wantSuccess(sh(`cat "$1/file" >"$1/work/copy"`, links))
	})
}

func TestToolchainsDoNotOpenTheUsersHome(t *testing.T) {
	forEachMode(t, confined, func(b *fixture) {
		home := b.TempDir()
		b.Setenv("HOME", home)
		b.Setenv("PATH", strings.ReplaceAll("~:~/bin:~/.local/bin:~/.cargo/bin:~/.nvm/v1/bin:", "~", home)+os.Getenv("PATH"))
		writeFile(b.T, home, ".nvm/v1/lib/main.sh", "echo found")
		writeFile(b.T, home, ".nvm/v1/bin/tool", "#!/bin/sh\n. "+home+"/.nvm/v1/lib/main.sh")
		for _, name := range []string{"bin/a", "lib/a", ".local/bin/b", ".local/lib/b", ".cargo/bin/c"} {
			writeFile(b.T, home, name, "#!/bin/sh")
		}
		b.wantSuccess(sh("tool; a; b; c"))
		for _, name := range []string{".netrc", ".ssh/id", ".local/share/keyring", ".cargo/credentials.toml"} {
			b.wantDenied(cat(writeFile(b.T, home, name, "secret")))
		}
	})
}

func TestALinkInTheWorkspaceGrantsNothing(t *testing.T) {
	forEachMode(t, confined, func(b *fixture) {
		secret := writeFile(b.T, b.TempDir(), "secret", "")
		b.env = map[string]string{"PATH": b.Workspace + "/bin:" + os.Getenv("PATH")}
		b.wantSuccess(sh(`ln -s "$1" bin`, filepath.Dir(secret)))
		b.wantDenied(cat(secret))
	})
}

func TestOtherProcessesAreOutOfReach(t *testing.T) {
	forEachMode(t, confined, func(b *fixture) {
		gateway := strconv.Itoa(os.Getpid())
		for _, name := range []string{"environ", "mem", "maps"} {
			b.wantDenied(cat("/proc/" + gateway + "/" + name))
			b.wantDenied(sh(`cat "/proc/$PPID/$1"`, name)) // the keeper
		}
		b.wantSuccess(sh(`grep -q '^CapPrm:[[:space:]]*0*$' /proc/self/status`))
		skipUnless(b.T, b.mode == isolated || sandbox.ScopesSignals(), "Landlock cannot limit signals before Linux 6.12")
		b.wantDenied(sh(`kill -0 "$1"`, gateway))
	})
}
