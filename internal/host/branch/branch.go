// Package branch gives a coding agent a git branch to work on, and turns the agent's changes into a
// pull request.
//
// Three repositories are involved:
//
//   - The checkout is the user's repository, which is the agent's configured workspace.
//   - The tree is a clone that is made for one run. The agent edits files there.
//   - The mirror is a bare repository that belongs to Reins. No agent can reach it.
//
// An agent may have written hooks or git settings in the checkout or the tree, so git runs in those
// two only inside the sandbox. Reins copies objects into the mirror, and uses only the mirror to
// make the commit, compute its diff, and push with the forge's token.
package branch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"reins/internal/base/pattern"
	"reins/internal/core/run"
	"reins/internal/host/forge"
	"reins/internal/host/sandbox"
	"reins/internal/host/workspace"
)

const (
	// treeDepth is how many commits of history the agent sees.
	treeDepth = "50"
	// Trees are cloned from these two branches of the mirror.
	baseBranch  = "reins/work"
	checkBranch = "reins/check"
	headsPrefix = "refs/heads/"
)

// Manager creates a Work for each run. An agent may have only one Work at a time.
type Manager struct {
	// Dir holds one folder per agent. It must be hidden from agents.
	Dir    string
	Roots  workspace.Roots
	Forges map[string]*forge.Forge // by name
}

// Status describes a branch as the mirror has it, so it does not depend on the agent's claims.
type Status struct {
	Branch string `json:"branch"`
	Base   string `json:"base"`
	// The next three are empty while nothing has changed.
	CommitSHA    string `json:"commit,omitempty"`
	FilesChanged int    `json:"files_changed"`
	DiffSHA256   string `json:"diff_sha256,omitempty"`
	// URL is the pull request's address. Local is set once the branch is saved in the checkout.
	URL   string `json:"url,omitempty"`
	Local bool   `json:"local,omitempty"`
}

// Work is one run's branch. It is not safe for concurrent use.
type Work struct {
	Status
	// Agent is the run's agent, with the tree as its workspace.
	Agent run.Agent

	task                   run.Task
	repo                   forge.Repo
	forge                  *forge.Forge // nil if none is configured for the repo
	checkout, tree, mirror git
	dir                    string // holds the tree, the mirror, and a marker file per published commit
	// targetBranch is the branch that the pull request asks to merge into.
	targetBranch string
	change       change
	// verified is the commit that has passed the agent's check.
	verified string
}

// Begin clones a tree at the commit that the agent's workspace has checked out. Uncommitted changes
// in the workspace are left out.
func (m *Manager) Begin(ctx context.Context, task run.Task, repo forge.Repo) (*Work, error) {
	dir := filepath.Join(m.Dir, task.Agent.ID)
	w := &Work{Agent: task.Agent, task: task, dir: dir, repo: repo, forge: m.Forges[repo.Provider], checkout: git{m.Roots.Shell(task.Agent)}}
	w.Agent.Workspace = filepath.Join(dir, "tree")
	w.tree = git{m.Roots.Shell(w.Agent)}
	w.mirror = unsandboxedGit(filepath.Join(dir, "mirror"), map[string]string{"GIT_DIR": "."})

	shallow, err := w.readCheckout(ctx)
	if err == nil {
		w.Branch, err = w.branchName(ctx)
	}
	if err == nil {
		err = w.updateMirror(ctx, shallow)
	}
	if err == nil && w.forge != nil {
		_, _, err = w.readRemoteHeads(ctx) // a bad token or repo should fail before the agent spends money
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

// publicError gives an error from git or a forge a code, so that its text is shown to the caller.
func publicError(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil || run.CodeOf(err) != run.CodeInternal {
		return cmp.Or(context.Cause(ctx), err)
	}
	return run.Errorf(run.CodeGitFailed, "%v", err)
}

var wordPattern = pattern.Lazy(`[a-z0-9]+`)

// branchName returns the same name for the same incident, or for the same message on the same
// commit. A retried run therefore updates its pull request and does not open a second one.
func (w *Work) branchName(ctx context.Context) (string, error) {
	r := w.task.Run
	incident := r.Options.Job.IncidentID
	identity := []string{r.Agent, r.Message, w.Base}
	if incident != "" {
		identity = []string{r.Agent, incident}
	}
	description, err := w.task.Guard.Sanitize(ctx, cmp.Or(incident, r.Message))
	words := strings.TrimRight(run.Head(strings.Join(wordPattern().FindAllString(strings.ToLower(description), 6), "-"), 40), "-")
	digest := sha256.Sum256(run.JSON(identity))
	return fmt.Sprintf("reins/%s-%x", cmp.Or(words, "change"), digest[:5]), err
}

// cloneTree replaces the tree with a fresh clone of one of the mirror's branches.
func (w *Work) cloneTree(ctx context.Context, branch string) error {
	if err := sandbox.RemoveAll(w.Agent.Workspace); err != nil {
		return err
	}
	return unsandboxedGit(w.dir, nil).exec(ctx, "clone", "--quiet", "--no-local", "--template=", "--depth", treeDepth, "--branch", branch, "mirror", "tree")
}

// attributeEscaper escapes a path for a quoted pattern in an attributes file.
var attributeEscaper = strings.NewReplacer(`\`, `\\\\`, `*`, `\\*`, `?`, `\\?`, `[`, `\\[`, `"`, `\"`, "\n", `\n`)

// preserveCRLF turns off line-ending conversion for files that were committed with CRLF although
// the project's attributes ask for conversion. Git would otherwise rewrite those files in every
// commit.
func (w *Work) preserveCRLF(ctx context.Context) error {
	listed, err := w.tree.text(ctx, "ls-files", "--eol", "-z", ":(attr:text)", ":(attr:eol=lf)", ":(attr:eol=crlf)")
	var attributes []byte
	for entry := range strings.SplitSeq(listed, "\x00") {
		endings, path, _ := strings.Cut(entry, "\t")
		if strings.HasPrefix(endings, "i/crlf") || strings.HasPrefix(endings, "i/mixed w/mixed") {
			attributes = fmt.Appendf(attributes, "\"/%s\" -text\n", attributeEscaper.Replace(path))
		}
	}
	if err != nil || attributes == nil {
		return err
	}
	// Writing here outside the sandbox is safe, because no agent has touched the tree yet.
	return writeFile(filepath.Join(w.Agent.Workspace, ".git", "info", "attributes"), attributes)
}

// writeFile writes a private file, and creates its folder if needed.
func writeFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

// Close removes the tree. If that fails, the agent's next run removes it.
func (w *Work) Close() { _ = sandbox.RemoveAll(w.Agent.Workspace) }
