package branch

import (
	"context"
	"fmt"
	"strings"

	"reins/internal/forge"
	"reins/internal/run"
)

// Publish pushes the latest commit and opens its pull request, if the guard and
// the agent's check let it. With no forge, it gives the checkout the branch
// instead. It does that too if the pull request is denied or fails, so that work
// which has been paid for is not lost.
func (w *Work) Publish(ctx context.Context) error {
	if w.CommitSHA == "" {
		return run.Errorf(run.CodeInvalid, "nothing has changed, or nothing has been committed")
	} else if w.URL != "" || w.Local && w.forge == nil {
		return nil
	}
	insist, err := w.inspect(ctx)
	if err == nil {
		err = w.Verify(ctx)
	}
	if err != nil {
		return err
	}
	if w.forge == nil {
		return failed(ctx, w.keep(ctx))
	}
	err = failed(ctx, w.propose(ctx, insist))
	if err != nil && ctx.Err() == nil && w.keep(ctx) == nil {
		return run.Errorf(run.CodeOf(err), "no pull request was opened: %v; the change is on the local branch %s", run.Public(err), w.Branch)
	}
	return err
}

// inspect holds the change itself to the leak check and to policy's path rules,
// since a command can write what no tool may. insist is set if a rule asks about a file.
func (w *Work) inspect(ctx context.Context) (insist bool, err error) {
	guard := w.task.Guard
	for _, file := range w.change.files {
		if guard.Covers(run.Intent{Action: run.ActionApplyPatch, Path: "."}, file) {
			continue
		}
		switch effect, reason, err := guard.Judge(ctx, run.Intent{Action: run.ActionApplyPatch, Path: file}); {
		case err != nil:
			return false, err
		case effect == run.Deny:
			return false, run.Errorf(run.CodeDenied, "the change touches a file that policy denies (%s)", reason)
		case effect == run.Ask:
			insist = true
		}
	}
	diff, err := w.mirror.output(ctx, "", "diff", "--text", "--unified=0", w.Base, w.CommitSHA)
	if err != nil {
		return false, failed(ctx, err)
	}
	var added strings.Builder
	for line := range strings.Lines(string(diff)) {
		if rest, ok := strings.CutPrefix(line, "+"); ok {
			added.WriteString(rest)
		}
	}
	safe, err := guard.Screen(ctx, added.String())
	if run.CodeOf(err) == run.CodeLeak || err == nil && safe != added.String() {
		err = run.Errorf(run.CodeLeak, "the change adds a credential, so it was not published")
	}
	return insist, err
}

func (w *Work) propose(ctx context.Context, insist bool) (err error) {
	req := forge.Request{Head: w.Branch, Base: w.onto, Title: w.change.title, Body: w.change.body}
	if w.verified != "" {
		req.Body += fmt.Sprintf("\n\nReins ran the check `%s` on this commit, and it passed.", w.Agent.Check)
	}
	if req.Base == "" {
		if req.Base, err = w.forge.DefaultBranch(ctx, w.repo); err != nil {
			return err
		}
	}
	summary, err := w.task.Guard.Screen(ctx, fmt.Sprintf("Push %s to %s on %s, and open a pull request into %s.\nCommit %s changes %d files.\n\n%s\n\n%s\n\n%s",
		req.Head, w.repo.Path(), w.repo.Provider, req.Base, w.CommitSHA, w.FilesChanged, req.Title, req.Body, w.change.diff))
	if err != nil {
		return err
	}
	intent := run.Intent{Action: run.ActionOpenPR, Summary: summary}
	if insist {
		_, err = w.task.Guard.Ask(ctx, w.CommitSHA, intent)
	} else {
		err = w.task.Guard.Permit(ctx, w.CommitSHA, intent)
	}
	if err == nil {
		err = w.push(ctx)
	}
	if err == nil {
		w.URL, err = w.forge.Open(ctx, w.repo, req)
	}
	return err
}

// replaces refuses to move a branch off a commit that somebody else has put there.
func (w *Work) replaces(ctx context.Context, old string) error {
	if old != "" && w.mirror.lookUp(ctx, madeRefs+old) == "" {
		return fmt.Errorf("the branch %s has a commit that is not this agent's: merge or delete it, or word the request anew", w.Branch)
	}
	return w.mirror.do(ctx, "update-ref", madeRefs+w.CommitSHA, w.CommitSHA)
}

func (w *Work) push(ctx context.Context) error {
	address, header := w.forge.Remote(w.repo)
	// In the environment, the token is not in the list of processes.
	g := trusted(w.mirror.Profile.Workspace, map[string]string{
		"GIT_DIR": ".", "GIT_CONFIG_COUNT": "2", "GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "60",
		"GIT_CONFIG_KEY_0": "http.extraHeader", "GIT_CONFIG_VALUE_0": header, "GIT_CONFIG_KEY_1": "http.followRedirects", "GIT_CONFIG_VALUE_1": "false",
	})
	ref := "refs/heads/" + w.Branch
	listed, err := g.text(ctx, "ls-remote", address, ref)
	if err != nil {
		return fmt.Errorf("%w (check the agent's repo, and forges.%s)", err, w.repo.Provider)
	}
	old, _, _ := strings.Cut(listed, "\t")
	if err := w.replaces(ctx, old); err != nil {
		return err
	}
	return g.do(ctx, "push", "--quiet", "--force-with-lease="+ref+":"+old, address, w.CommitSHA+":"+ref)
}

// keep gives the checkout the branch, and changes nothing else there.
func (w *Work) keep(ctx context.Context) error {
	ref := "refs/heads/" + w.Branch
	old := w.checkout.lookUp(ctx, ref)
	if on, _ := w.checkout.text(ctx, "symbolic-ref", "--quiet", "HEAD"); on == ref {
		return fmt.Errorf("the branch %s is checked out: switch to another, and try again", w.Branch)
	}
	if err := w.replaces(ctx, old); err != nil {
		return err
	}
	if err := w.mirror.copyTo(ctx, w.checkout, w.CommitSHA, w.Base); err != nil {
		return err
	}
	err := w.checkout.do(ctx, "update-ref", ref, w.CommitSHA, old)
	w.Local = err == nil
	return err
}
