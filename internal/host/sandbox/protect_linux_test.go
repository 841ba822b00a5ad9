package sandbox_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"reins/internal/host/sandbox"
	"reins/internal/testkit/expect"
)

var withNamespaces = []mode{isolated}

func (b *fixture) wantFile(path, want string) {
	b.Helper()
	got, err := os.ReadFile(path)
	expect.OK(b.T, err)
	expect.Same(b.T, string(got), want)
}

func TestMaskedPathsAreClosed(t *testing.T) {
	forEachMode(t, withNamespaces, func(b *fixture) {
		b.useLastingFolders()
		b.Read = []string{b.TempDir()}
		file := writeFile(b.T, b.Workspace, "a/.env", "secret")
		inFolder := writeFile(b.T, b.Workspace, "keys/deep/id", "secret")
		inRead := writeFile(b.T, b.Read[0], "token", "secret")
		inTemp := writeFile(b.T, b.Temp, "token", "secret")
		b.Masked = []string{file, b.Workspace + "/keys", inFolder, inRead, inTemp, b.Workspace + "/gone"}
		for _, path := range []string{file, inFolder, inRead, inTemp, "/tmp/token", "/proc/self/cwd/a/.env"} {
			b.wantDenied(cat(path))
			b.wantDenied(sh(`echo x >>"$1"`, path))
			b.wantDenied(sh(`chmod 644 "$1"`, path))
			b.wantDenied(sh(`ln -sf "$1" soft; cat soft`, path))
			b.wantDenied(sh(`ln "$1" hard`, path))
		}
		b.wantDenied(sh("ls keys"))
		b.wantDenied(sh("touch keys/new"))
		b.wantDenied(sh("rm -f a/.env"))
		b.wantDenied(sh("touch new; mv -f new a/.env"))
		b.wantFile(file, "secret")
	})
}

func TestReadOnlyPathsCannotChange(t *testing.T) {
	forEachMode(t, withNamespaces, func(b *fixture) {
		config := writeFile(b.T, b.Workspace, ".git/config", "kept")
		writeFile(b.T, b.Workspace, ".git/hooks/h", "kept")
		b.ReadOnly = []string{config, b.Workspace + "/.git/hooks"}
		expect.Same(b.T, b.wantSuccess(sh("touch .git/index; cat .git/config .git/hooks/h")), "keptkept")
		for _, script := range []string{
			"echo x >>.git/config", "chmod 600 .git/config", "rm .git/config", "mv .git/index .git/config", "ln .git/config hard",
			"ln -s .git/config soft; echo x >soft", "touch .git/hooks/new", "rm .git/hooks/h", "mv .git/hooks .git/old", "rm -rf .git",
		} {
			b.wantDenied(sh(script))
		}
		b.wantFile(config, "kept")
	})
}

func TestTheWayToAProtectedPathCannotChange(t *testing.T) {
	forEachMode(t, withNamespaces, func(b *fixture) {
		b.Masked = []string{writeFile(b.T, b.Workspace, "a/b/.env", "secret")}
		writeFile(b.T, b.Workspace, "scripts/hooks/h", "kept")
		expect.OK(b.T, os.Symlink("scripts/hooks", b.Workspace+"/hooks"))
		b.ReadOnly = []string{b.Workspace + "/hooks"}
		for _, script := range []string{"mv a z", "mv a/b a/z", "mv scripts z", "rm hooks", "ln -sfn a hooks", "touch hooks/new"} {
			b.wantDenied(sh(script))
		}
		// Other files still move in and out of those folders with a plain rename.
		writeFile(b.T, b.Workspace, "a/b/other", "")
		b.wantSuccess(helperCommand("rename", "a/b/other", "scripts/other"))
	})
}

func TestAChildGetsNoNamespaceOfItsOwn(t *testing.T) {
	forEachMode(t, confined, func(b *fixture) {
		b.requireProgram("unshare")
		b.wantDenied([]string{"unshare", "--user", "true"})
		b.wantDenied([]string{"unshare", "--mount", "true"})
	})
}

func TestAMaskOverTheWorkspaceFailsTheStart(t *testing.T) {
	forEachMode(t, withNamespaces, func(b *fixture) {
		expect.OK(b.T, os.Symlink("..", b.Workspace+"/.env"))
		b.Masked = []string{b.Workspace + "/.env"}
		_, err := b.tryStart(sandbox.Command{Argv: sh("")})
		wantError(b.T, err, "remove the link")
	})
}

func TestGitFindsMaskedFilesUnchanged(t *testing.T) {
	forEachMode(t, withNamespaces, func(b *fixture) {
		b.requireProgram("git")
		b.env = map[string]string{
			"GIT_CONFIG_COUNT": "2", "GIT_CONFIG_KEY_0": "user.name", "GIT_CONFIG_VALUE_0": "A", "GIT_CONFIG_KEY_1": "user.email", "GIT_CONFIG_VALUE_1": "a@example.com",
		}
		b.wantSuccess(sh(`git init -q; mkdir -p keys/deep; echo secret | tee .env keys/deep/id >keys/run; chmod +x keys/run; echo 1 >file
			touch -d '1 hour ago' .env keys/deep/id keys/run; git add -A; git commit -qm first`))
		b.Masked = []string{b.Workspace + "/.env", b.Workspace + "/keys"}
		b.ReadOnly = []string{b.Workspace + "/.git/config", b.Workspace + "/.git/hooks"}
		expect.Same(b.T, b.wantSuccess(sh(`exec 2>/dev/null; echo 22 >file; git status --porcelain; git stash -q; git status --porcelain; git stash pop -q
			git add -A; git commit -qm second; git show --format= --name-status`)), "M file\nM\tfile")

		// A masked file that the user has changed since cannot be added, and is never taken for empty.
		writeFile(b.T, b.Workspace, ".env", "a longer secret")
		b.wantDenied(sh("touch new; git add -A"))
		expect.Same(b.T, b.wantSuccess(sh("git diff --cached --name-status")), "A\tnew")
		b.wantDenied(sh("git stash"))
		b.Masked = nil
		expect.Same(b.T, b.wantSuccess(sh("git show :.env; cat .env")), "secret\na longer secret")
	})
}

func TestTheMostProtectedPathsWork(t *testing.T) {
	forEachMode(t, withNamespaces, func(b *fixture) {
		for i := range sandbox.MaxProtectedPaths/2 - 1 {
			b.Masked = append(b.Masked, writeFile(b.T, b.Workspace, fmt.Sprintf("all/%d/m%d", i/5, i), ""))
			b.ReadOnly = append(b.ReadOnly, writeFile(b.T, b.Workspace, fmt.Sprintf("all/%d/r%d", i/5, i), ""))
		}
		// This folder has more entries than get a mask each.
		for i := range 1001 {
			writeFile(b.T, b.Workspace, fmt.Sprint("large/", i), "")
		}
		b.Masked = append(b.Masked, b.Workspace+"/large")
		out, _ := b.run(sh(`set +e; cat all/*/m* large/7; touch all/*/r*`))
		expect.Same(b.T, strings.Count(out, "Permission denied"), len(b.Masked))
		expect.Same(b.T, strings.Count(out, "Read-only"), len(b.ReadOnly))
	})
}
