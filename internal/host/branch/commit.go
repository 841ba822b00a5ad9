package branch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"

	"reins/internal/core/run"
	"reins/internal/host/forge"
)

const (
	maxTitleBytes = 200
	maxBodyBytes  = 32 << 10
	maxPackBytes  = 64 << 20
)

// change is the latest commit, as the mirror has it.
type change struct {
	title, body string
	files       []string
	diff        []byte
}

// Commit records the tree's current content, except files that git ignores, as one commit on top of
// the base. Each call replaces the previous commit.
func (w *Work) Commit(ctx context.Context, title, body string) (err error) {
	if w.URL != "" || w.Local {
		return run.Errorf(run.CodeConflict, "the branch has been published, and takes no more commits")
	}
	var c change
	c.title, err = w.sanitizeText(ctx, strings.Join(strings.Fields(title), " "), maxTitleBytes)
	if err != nil {
		return err
	} else if c.title == "" {
		return run.Errorf(run.CodeInvalid, "a commit needs a title")
	}
	c.body, err = w.sanitizeText(ctx, strings.TrimSpace(body), maxBodyBytes)
	if err != nil {
		return err
	}
	commit, err := w.commitTree(ctx, c.title+"\n\n"+c.body)
	if err != nil {
		return publicError(ctx, err)
	}
	names, err := w.mirror.output(ctx, "", "diff", "--name-only", "--no-renames", "-z", w.Base, commit)
	if err == nil && len(names) > 0 {
		c.diff, err = w.mirror.output(ctx, "", "diff", "--binary", "--full-index", w.Base, commit)
	}
	if err != nil {
		return publicError(ctx, err)
	}
	c.files = strings.FieldsFunc(string(names), func(r rune) bool { return r == 0 })
	w.change = c
	w.Status = Status{Branch: w.Branch, Base: w.Base, FilesChanged: len(c.files)}
	if len(c.files) > 0 {
		w.CommitSHA = commit
		w.DiffSHA256 = fmt.Sprintf("%x", sha256.Sum256(c.diff))
	}
	return nil
}

// sanitizeText prepares an agent's text for publishing: it applies the leak check, disables
// mentions and slash commands, and cuts the text to maxBytes.
func (w *Work) sanitizeText(ctx context.Context, text string, maxBytes int) (string, error) {
	text, err := w.task.Guard.Sanitize(ctx, strings.NewReplacer("\x00", "", "\r", "").Replace(text))
	return run.Clip(forge.EscapeCommands(text), maxBytes), err
}

// commitTree copies the tree's files to the mirror and commits them there. The agent controls the
// tree's repository, so its history and settings are ignored.
func (w *Work) commitTree(ctx context.Context, message string) (commit string, err error) {
	if err := w.tree.exec(ctx, "add", "--all"); err != nil {
		return "", err
	}
	content, err := w.tree.objectID(ctx, "write-tree")
	if err != nil {
		return "", err
	}
	if err := w.tree.copyObjects(ctx, w.mirror, content, w.Base+"^{tree}", "--strict", fmt.Sprint("--max-input-size=", maxPackBytes)); err != nil {
		return "", err
	}
	author := w.mirror
	author.Env = maps.Clone(author.Env)
	for _, name := range []string{"GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"} {
		author.Env[name] = w.tree.Env[name]
	}
	id, err := author.output(ctx, strings.TrimSpace(message)+"\n", "commit-tree", "-p", w.Base, content+"^{tree}")
	return strings.TrimSpace(string(id)), err
}

// Verify runs the agent's check, if it has one, on a fresh clone of the latest commit, or of the
// base if nothing has changed.
func (w *Work) Verify(ctx context.Context) error {
	commit := cmp.Or(w.CommitSHA, w.Base)
	if w.Agent.Check == "" || w.verified == commit {
		return nil
	}
	err := w.mirror.exec(ctx, "update-ref", headsPrefix+checkBranch, commit)
	if err == nil {
		err = w.cloneTree(ctx, checkBranch)
	}
	if err != nil {
		return publicError(ctx, err)
	}
	if err := w.task.Verify(ctx, w.Agent); err != nil {
		return err
	}
	w.verified = commit
	return nil
}
