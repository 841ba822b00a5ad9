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
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"reins/internal/core/run"
	"reins/internal/host/forge"
	"reins/internal/host/sandbox"
	"reins/internal/host/workspace"
)

const (
	// treeDepth is how much history the agent sees.
	treeDepth = "50"
	// The mirror's branches, of which trees are made.
	baseBranch  = "reins/work"
	checkBranch = "reins/check"
	headsPrefix = "refs/heads/"
)

// Manager begins branches. An agent has one at a time.
type Manager struct {
	// Dir, which is hidden from agents, holds a folder for each.
	Dir    string
	Roots  workspace.Roots
	Forges map[string]*forge.Forge // by name
}

// Status are what Reins itself knows of a branch.
type Status struct {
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
	Status
	// Agent is the run's, with the tree as its workspace.
	Agent run.Agent

	task                   run.Task
	repo                   forge.Repo
	forge                  *forge.Forge // or nil
	checkout, tree, mirror git
	dir                    string // holds the tree, the mirror, and a note of each published commit
	// targetBranch is the branch that the pull request is into.
	targetBranch string
	change       change
	// verified is the commit that has passed the agent's check.
	verified string
}

// Begin makes a tree of the commit that the agent's workspace is at. What is not
// committed there is not in it.
func (m *Manager) Begin(ctx context.Context, task run.Task, repo forge.Repo) (*Work, error) {
	dir := filepath.Join(m.Dir, task.Agent.ID)
	w := &Work{Agent: task.Agent, task: task, dir: dir, repo: repo, forge: m.Forges[repo.Provider], checkout: git{m.Roots.Shell(task.Agent)}}
	w.Agent.Workspace = filepath.Join(dir, "tree")
	w.tree, w.mirror = git{m.Roots.Shell(w.Agent)}, unsandboxedGit(filepath.Join(dir, "mirror"), map[string]string{"GIT_DIR": "."})

	shallow, err := w.readCheckout(ctx)
	if err == nil {
		w.Branch, err = w.branchName(ctx)
	}
	if err == nil {
		err = w.updateMirror(ctx, shallow)
	}
	if err == nil && w.forge != nil {
		_, _, err = w.readRemoteHeads(ctx) // before anything is spent
	}
	if err == nil {
		err = w.cloneTree(ctx, baseBranch)
	}
	if err == nil {
		err = w.preserveCRLF(ctx)
	}
	if err != nil {
		w.Close()
		return nil, publicError(ctx, err)
	}
	return w, nil
}

// publicError makes git's or a forge's error one that may be shown.
func publicError(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil || run.CodeOf(err) != run.CodeInternal {
		return cmp.Or(context.Cause(ctx), err)
	}
	return run.Errorf(run.CodeGitFailed, "%v", err)
}

var wordPattern = regexp.MustCompile(`[a-z0-9]+`)

// branchName is the same for the same incident, or the same request on the same commit.
// That is what keeps a retry to one pull request.
func (w *Work) branchName(ctx context.Context) (string, error) {
	r := w.task.Run
	description, identity := r.Message, []string{r.Agent, r.Message, w.Base}
	if id := r.Options.Job.IncidentID; id != "" {
		description, identity = id, []string{r.Agent, id}
	}
	description, err := w.task.Guard.Screen(ctx, description)
	words := strings.TrimRight(run.Head(strings.Join(wordPattern.FindAllString(strings.ToLower(description), 6), "-"), 40), "-")
	digest := sha256.Sum256(run.JSON(identity))
	return fmt.Sprintf("reins/%s-%x", cmp.Or(words, "change"), digest[:5]), err
}

// cloneTree makes the tree anew, of one of the mirror's branches.
func (w *Work) cloneTree(ctx context.Context, branch string) error {
	if err := sandbox.RemoveAll(w.Agent.Workspace); err != nil {
		return err
	}
	return unsandboxedGit(w.dir, nil).exec(ctx, "clone", "--quiet", "--no-local", "--template=", "--depth", treeDepth, "--branch", branch, "mirror", "tree")
}

// attributeEscaper escapes a path for a quoted pattern in an attributes file.
var attributeEscaper = strings.NewReplacer(`\`, `\\\\`, `*`, `\\*`, `?`, `\\?`, `[`, `\\[`, `"`, `\"`, "\n", `\n`)

// preserveCRLF leaves alone the files that were committed with CRLF against the
// project's attributes. Git would otherwise add them to every change, rewritten.
func (w *Work) preserveCRLF(ctx context.Context) error {
	listed, err := w.tree.text(ctx, "ls-files", "--eol", "-z", ":(attr:text)", ":(attr:eol=lf)", ":(attr:eol=crlf)")
	var attributes []byte
	for entry := range strings.SplitSeq(listed, "\x00") {
		if endings, path, _ := strings.Cut(entry, "\t"); strings.HasPrefix(endings, "i/crlf") || strings.HasPrefix(endings, "i/mixed w/mixed") {
			attributes = fmt.Appendf(attributes, "\"/%s\" -text\n", attributeEscaper.Replace(path))
		}
	}
	if err != nil || attributes == nil {
		return err
	}
	info := filepath.Join(w.Agent.Workspace, ".git", "info") // no agent has been in the tree yet
	return cmp.Or(os.MkdirAll(info, 0o700), os.WriteFile(filepath.Join(info, "attributes"), attributes, 0o600))
}

// Close removes the tree.
func (w *Work) Close() { _ = sandbox.RemoveAll(w.Agent.Workspace) } // or the next run does
