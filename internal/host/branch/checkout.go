package branch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// readCheckout sets w.Base and w.targetBranch to the commit and the branch that the checkout is on.
func (w *Work) readCheckout(ctx context.Context) (shallow bool, err error) {
	dir := w.checkout.Profile.Workspace
	out, err := w.checkout.text(ctx, "rev-parse", "--is-shallow-repository", "--show-prefix", "HEAD^{commit}", "--symbolic-full-name", "HEAD")
	lines := strings.Split(out, "\n")
	dotGit, _ := os.Lstat(filepath.Join(dir, ".git"))
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return false, errors.New("git is not on the gateway's PATH: install it")
	case err != nil && dotGit != nil && !dotGit.IsDir():
		// Reins does not grant access to the folder that .git points to, because an agent could
		// have written that file.
		return false, fmt.Errorf("the workspace, %s, keeps its repository elsewhere, as a linked worktree does: "+
			"add the folder that `git rev-parse --git-common-dir` names to the agent's sandbox.read, or use a clone (%w)", dir, err)
	case err == nil && (len(lines) != 4 || lines[1] != "" || !isObjectID(lines[2])):
		err = errors.New("it is a folder inside one")
	}
	if err != nil {
		return false, fmt.Errorf("the workspace, %s, must be the top of a git repository that has a commit (%w)", dir, err)
	}
	w.Base = lines[2]
	if branch, ok := strings.CutPrefix(lines[3], headsPrefix); ok {
		w.targetBranch = branch
	}
	return lines[0] == "true", nil
}

// updateMirror copies the checkout's new commits into the mirror. It recreates the mirror if the
// two no longer share a history.
func (w *Work) updateMirror(ctx context.Context, shallow bool) error {
	dir := w.mirror.Profile.Workspace
	var roots, mirrored string
	if shallow {
		out, err := w.checkout.output(ctx, "", "rev-list", "--max-parents=0", w.Base)
		roots = string(out)
		if err != nil {
			return err
		}
	}
	if _, err := os.Stat(dir); err == nil {
		if oldRoots, _ := os.ReadFile(filepath.Join(dir, "shallow")); string(oldRoots) == roots {
			mirrored = w.mirror.resolveCommit(ctx, headsPrefix+baseBranch)
		}
	}
	if mirrored == w.Base {
		return nil
	}
	if mirrored == "" || w.checkout.resolveCommit(ctx, mirrored) == "" {
		mirrored = ""
		if err := w.initMirror(ctx, roots); err != nil {
			return err
		}
	}
	if err := w.checkout.copyObjects(ctx, w.mirror, w.Base, mirrored); err != nil {
		if strings.Contains(err.Error(), "promisor remote") {
			return errors.New("the workspace is a partial clone, which lacks part of its history: use a full or a shallow one")
		}
		return err
	}
	if err := w.mirror.exec(ctx, "update-ref", headsPrefix+baseBranch, w.Base); err != nil || mirrored == "" {
		return err
	}
	return w.mirror.exec(ctx, "gc", "--auto", "--quiet")
}

// initMirror replaces the mirror with an empty one. roots lists the commits at which a shallow
// history ends.
func (w *Work) initMirror(ctx context.Context, roots string) error {
	dir := w.mirror.Profile.Workspace
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	format := map[int]string{40: "sha1", 64: "sha256"}[len(w.Base)]
	if err := w.mirror.exec(ctx, "init", "--quiet", "--bare", "--template=", "--object-format="+format); err != nil || roots == "" {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "shallow"), []byte(roots), 0o600)
}

// saveLocalBranch creates or moves the branch in the checkout, and changes nothing else there.
func (w *Work) saveLocalBranch(ctx context.Context) error {
	ref := headsPrefix + w.Branch
	out, err := w.checkout.text(ctx, "for-each-ref", "--format=%(objectname) %(worktreepath)", ref)
	if err != nil {
		return err
	}
	old, worktree, _ := strings.Cut(out, " ")
	if worktree != "" {
		return fmt.Errorf("the branch %s is checked out in %s: switch to another, and try again", w.Branch, worktree)
	}
	if err := w.claimBranch(old); err != nil {
		return err
	}
	if err := w.mirror.copyObjects(ctx, w.checkout, w.CommitSHA, w.Base); err != nil {
		return err
	}
	err = w.checkout.exec(ctx, "update-ref", ref, w.CommitSHA, old)
	w.Local = err == nil
	return err
}
