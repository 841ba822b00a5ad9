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
	each(t, confined, func(b *box) {
		// All of it lies in a toolchain, which is otherwise readable as /opt is.
		root := b.TempDir()
		put(b.T, root, "bin/tool", "")
		b.env = map[string]string{"PATH": root + "/bin:" + os.Getenv("PATH")}
		library, config := put(b.T, root, "lib/library", ""), put(b.T, root, "reins.yaml", "secret")
		token, neighbour := put(b.T, root, "data/token", "secret"), put(b.T, root, "data/workspaces/other/notes", "secret")
		b.Workspace, b.Hidden = root+"/data/workspaces/mine", []string{root + "/data", config}

		b.can(cat(library))
		b.can(sh("echo a >file; cat file; ls; pwd -P"))
		for _, path := range []string{config, token, neighbour, "../../token", "/proc/self/root" + token} {
			b.cannot(cat(path))
			b.cannot(sh(`echo x >>"$1"`, path))
		}
		b.cannot([]string{"ls", root + "/data"})
		b.cannot(sh(`ln -s "$1" soft; cat soft`, token))
		b.cannot(sh(`ln "$1" hard`, token))
	})
}

func TestWritesOnlyWhereGranted(t *testing.T) {
	each(t, confined, func(b *box) {
		readable, outside, writable := b.TempDir(), b.TempDir(), b.TempDir()+"/new"
		b.Read, b.Write = []string{readable, outside + "/missing"}, []string{writable}
		b.can(sh(`for d in . "$HOME" "$TMPDIR" "$1"; do mkdir "$d/a"; echo x >"$d/a/f"; mv "$d/a/f" "$d/f"; done >/dev/null`, writable))
		for _, dir := range []string{readable, outside} {
			file := put(b.T, dir, "file", "kept")
			b.cannot(sh(`echo x >"$1/new"`, dir))
			b.cannot(sh(`echo x >>"$1"`, file))
			b.cannot([]string{"rm", file})
			b.cannot(act("truncate", file))
			if b.mode == isolated {
				b.cannot([]string{"chmod", "600", file})
			}
			wantGone(b.T, dir+"/new")
		}
		if got := b.can(cat(readable + "/file")); got != "kept" {
			b.Errorf("read %q", got)
		}
		b.cannot(cat(outside + "/file"))
	})
}

func TestPathsWorkByTheNamesGiven(t *testing.T) {
	each(t, confined, func(b *box) {
		links := b.TempDir()
		expect.OK(b.T, os.Symlink(b.Workspace, links+"/work"))
		expect.OK(b.T, os.Symlink(put(b.T, b.TempDir(), "file", ""), links+"/file"))
		b.Workspace, b.Read = links+"/work", []string{links + "/file"}
		b.can(sh(`cat "$1/file" >"$1/work/copy"`, links))
	})
}

func TestToolchainsDoNotOpenTheUsersHome(t *testing.T) {
	each(t, confined, func(b *box) {
		home := b.TempDir()
		b.Setenv("HOME", home)
		b.Setenv("PATH", strings.ReplaceAll("~:~/bin:~/.local/bin:~/.cargo/bin:~/.nvm/v1/bin:", "~", home)+os.Getenv("PATH"))
		put(b.T, home, ".nvm/v1/lib/main.sh", "echo found")
		put(b.T, home, ".nvm/v1/bin/tool", "#!/bin/sh\n. "+home+"/.nvm/v1/lib/main.sh")
		for _, name := range []string{"bin/a", "lib/a", ".local/bin/b", ".local/lib/b", ".cargo/bin/c"} {
			put(b.T, home, name, "#!/bin/sh")
		}
		b.can(sh("tool; a; b; c"))
		for _, name := range []string{".netrc", ".ssh/id", ".local/share/keyring", ".cargo/credentials.toml"} {
			b.cannot(cat(put(b.T, home, name, "secret")))
		}
	})
}

func TestALinkInTheWorkspaceGrantsNothing(t *testing.T) {
	each(t, confined, func(b *box) {
		secret := put(b.T, b.TempDir(), "secret", "")
		b.env = map[string]string{"PATH": b.Workspace + "/bin:" + os.Getenv("PATH")}
		b.can(sh(`ln -s "$1" bin`, filepath.Dir(secret)))
		b.cannot(cat(secret))
	})
}

func TestOtherProcessesAreOutOfReach(t *testing.T) {
	each(t, confined, func(b *box) {
		gateway := strconv.Itoa(os.Getpid())
		for _, name := range []string{"environ", "mem", "maps"} {
			b.cannot(cat("/proc/" + gateway + "/" + name))
			b.cannot(sh(`cat "/proc/$PPID/$1"`, name)) // the keeper
		}
		b.can(sh(`grep -q '^CapPrm:[[:space:]]*0*$' /proc/self/status`))
		need(b.T, b.mode == isolated || sandbox.ScopesSignals(), "Landlock cannot limit signals before Linux 6.12")
		b.cannot(sh(`kill -0 "$1"`, gateway))
	})
}
