// Package branch gives a coding agent a branch to work on, and makes a pull
// request of what it did there.
//
// There are three repositories. The checkout is the user's, and the tree is the
// agent's own, made for one run. An agent may have written hooks or settings in
// either, so git runs there only inside the sandbox. The mirror is Reins's, out
// of every agent's reach. Objects are copied into it, and it alone is used to
// make the commit, to learn the facts about it, and to push with the forge's token.
package branch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"reins/internal/forge"
	"reins/internal/run"
	"reins/internal/sandbox"
	"reins/internal/workspace"
)

const (
	// treeDepth is how much history the agent sees.
	treeDepth = "50"
	baseRef   = "refs/reins/base"
	// madeRefs has a ref for each commit that was published, and so may be replaced.
	madeRefs = "refs/reins/made/"
)

// Office begins branches. An agent has one at a time.
type Office struct {
	// Dir, which is hidden from agents, holds a folder for each.
	Dir    string
	Places workspace.Places
	Forges map[string]*forge.Forge // by name
}

// Facts are what Reins itself knows of a branch.
type Facts struct {
	Branch string `json:"branch"`
	Base   string `json:"base"`
	// The next three are empty while nothing has changed.
	CommitSHA    string `json:"commit,omitempty"`
	FilesChanged int    `json:"files_changed"`
	DiffSHA256   string `json:"diff_sha256,omitempty"`
	// URL is the pull request's. Local is set if the checkout has been given the branch.
	URL   string `json:"url,omitempty"`
	Local bool   `json:"local,omitempty"`
}

// Work is one run's branch. Its methods are called one at a time.
type Work struct {
	Facts
	// Agent is the run's, with the tree as its workspace.
	Agent run.Agent

	task                   run.Task
	repo                   forge.Repo
	forge                  *forge.Forge // or nil
	checkout, tree, mirror git
	// onto is the checkout's branch, or "" if it is on none.
	onto   string
	change change
	// verified is the commit that has passed the agent's check.
	verified string
}

// Begin makes a tree of the commit that the agent's workspace is at. What is not
// committed there is not in it.
func (o *Office) Begin(ctx context.Context, task run.Task, repo forge.Repo) (*Work, error) {
	dir := filepath.Join(o.Dir, task.Agent.ID)
	w := &Work{Agent: task.Agent, task: task, repo: repo, forge: o.Forges[repo.Provider], checkout: git{o.Places.Shell(task.Agent)}}
	w.Agent.Workspace = filepath.Join(dir, "tree")
	w.tree, w.mirror = git{o.Places.Shell(w.Agent)}, trusted(filepath.Join(dir, "mirror"), map[string]string{"GIT_DIR": "."})

	var err error
	if w.Base, err = w.checkout.id(ctx, "rev-parse", "--verify", "HEAD^{commit}"); err == nil {
		if prefix, _ := w.checkout.text(ctx, "rev-parse", "--show-prefix"); prefix != "" {
			err = errors.New("it is a folder inside one")
		}
	}
	if err != nil {
		return nil, failed(ctx, fmt.Errorf("the workspace, %s, must be the top of a git repository that has a commit (%w)", o.Places.Of(task.Agent), err))
	}
	w.onto, _ = w.checkout.text(ctx, "symbolic-ref", "--quiet", "--short", "HEAD")
	if w.Branch, err = w.name(ctx); err == nil {
		err = w.updateMirror(ctx)
	}
	if err == nil {
		err = w.plant(ctx, w.Base)
	}
	if err != nil {
		w.Close()
		return nil, failed(ctx, err)
	}
	return w, nil
}

// failed makes git's or a forge's error one that may be shown.
func failed(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil || run.CodeOf(err) != run.CodeInternal {
		return cmp.Or(context.Cause(ctx), err)
	}
	return run.Errorf(run.CodeGitFailed, "%v", err)
}

var word = regexp.MustCompile(`[a-z0-9]+`)

// name is the same for the same incident, or the same request on the same commit.
// That is what keeps a retry to one pull request.
func (w *Work) name(ctx context.Context) (string, error) {
	r := w.task.Run
	about, identity := r.Message, []string{r.Agent, r.Message, w.Base}
	if id := r.Options.Job.IncidentID; id != "" {
		about, identity = id, []string{r.Agent, id}
	}
	about, err := w.task.Guard.Screen(ctx, about)
	words := strings.TrimRight(run.Head(strings.Join(word.FindAllString(strings.ToLower(about), 6), "-"), 40), "-")
	digest := sha256.Sum256(run.JSON(identity))
	return fmt.Sprintf("reins/%s-%x", cmp.Or(words, "change"), digest[:5]), err
}

// updateMirror copies in what the checkout has gained since the last run.
func (w *Work) updateMirror(ctx context.Context) error {
	dir, shallow := w.mirror.Profile.Workspace, ""
	if is, _ := w.checkout.text(ctx, "rev-parse", "--is-shallow-repository"); is == "true" {
		roots, err := w.checkout.text(ctx, "rev-list", "--max-parents=0", w.Base)
		if shallow = roots + "\n"; err != nil {
			return err
		}
	}
	known := ""
	if had, _ := os.ReadFile(filepath.Join(dir, "shallow")); string(had) == shallow {
		known = w.mirror.lookUp(ctx, baseRef)
	}
	if known == w.Base {
		return nil
	}
	if known == "" || w.checkout.lookUp(ctx, known) == "" {
		known = ""
		format := map[int]string{40: "sha1", 64: "sha256"}[len(w.Base)]
		if err := cmp.Or(os.RemoveAll(dir), w.mirror.do(ctx, "init", "--quiet", "--bare", "--template=", "--object-format="+format)); err != nil {
			return err
		}
		if shallow != "" {
			if err := os.WriteFile(filepath.Join(dir, "shallow"), []byte(shallow), 0o600); err != nil {
				return err
			}
		}
	}
	if err := w.checkout.copyTo(ctx, w.mirror, w.Base, known); err != nil {
		return err
	}
	return cmp.Or(w.mirror.do(ctx, "update-ref", baseRef, w.Base), w.mirror.do(ctx, "gc", "--auto", "--quiet"))
}

// plant makes the tree anew, holding exactly a commit.
func (w *Work) plant(ctx context.Context, commit string) error {
	tree := w.Agent.Workspace
	if err := sandbox.RemoveAll(tree); err != nil {
		return err
	}
	if err := w.mirror.do(ctx, "update-ref", "refs/heads/"+w.Branch, commit); err != nil {
		return err
	}
	defer func() { _ = w.mirror.do(ctx, "update-ref", "-d", "refs/heads/"+w.Branch) }() // gc takes longer, at worst
	return trusted(filepath.Dir(tree), nil).do(ctx, "clone", "--quiet", "--no-local", "--template=", "--depth", treeDepth, "--branch", w.Branch, "mirror", "tree")
}

// Close removes the tree.
func (w *Work) Close() { _ = sandbox.RemoveAll(w.Agent.Workspace) } // or the next run does
