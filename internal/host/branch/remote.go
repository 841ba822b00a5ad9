package branch

import (
	"context"
	"fmt"
	"strings"
)

// remote returns the repository's address on the forge, and a git that may use it.
func (w *Work) remote() (g git, address string) {
	address, header := w.forge.Remote(w.repo)
	// In the environment, the token is not in the list of processes.
	return trusted(w.mirror.Profile.Workspace, map[string]string{
		"GIT_DIR": ".", "GIT_CONFIG_COUNT": "2", "GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "60",
		"GIT_CONFIG_KEY_0": "http.extraHeader", "GIT_CONFIG_VALUE_0": header, "GIT_CONFIG_KEY_1": "http.followRedirects", "GIT_CONFIG_VALUE_1": "false",
	}), address
}

// readForge returns the forge's commits for the branch that the request is into, and
// for the run's own, if it has that. A checkout on no branch is given the default one.
func (w *Work) readForge(ctx context.Context) (onto, own string, err error) {
	g, address := w.remote()
	target := "HEAD"
	if w.onto != "" {
		target = heads + w.onto
	}
	listed, err := g.text(ctx, "ls-remote", "--symref", address, target, heads+w.Branch)
	if err != nil && strings.Contains(err.Error(), "could not read Username") { // git's answer to a 401
		return "", "", fmt.Errorf("%s refused the token for %s: check forges.%[1]s.token", w.repo.Provider, w.repo.Path())
	} else if err != nil {
		return "", "", fmt.Errorf("%w (check the agent's repo, and forges.%s)", err, w.repo.Provider)
	}
	for line := range strings.Lines(listed) {
		value, ref, _ := strings.Cut(strings.TrimSpace(line), "\t")
		switch name, symbolic := strings.CutPrefix(value, "ref: "+heads); {
		case ref == target && symbolic:
			w.onto = name
		case ref == target:
			onto = value
		case ref == heads+w.Branch:
			own = value
		}
	}
	if w.onto == "" {
		return "", "", fmt.Errorf("%s on %s has no default branch: put the checkout on a branch that it has", w.repo.Path(), w.repo.Provider)
	} else if !objectID.MatchString(onto) {
		return "", "", fmt.Errorf("the checkout is on the branch %.200s, which %s on %s lacks: push it, or switch to one that is there", w.onto, w.repo.Path(), w.repo.Provider)
	}
	return onto, own, nil
}

// unpushed shows the checkout's commits that the forge's branch, which is at onto,
// lacks. They would go with the change, and an agent may have made them.
func (w *Work) unpushed(ctx context.Context, onto string) (string, error) {
	if onto == w.Base {
		return "", nil
	}
	const fetched = "refs/reins/forge"
	g, address := w.remote()
	if err := g.do(ctx, "fetch", "--quiet", "--no-tags", address, "+"+heads+w.onto+":"+fetched); err != nil {
		return "", err
	}
	log := []string{"log", "--patch", "--diff-merges=first-parent", fetched + ".." + w.Base}
	shown, err := w.mirror.text(ctx, log...)
	if err != nil || shown == "" {
		return "", err
	}
	return shown, w.refuseCredentials(ctx, "a commit of the checkout's that the forge lacks", log...)
}

// push moves the forge's branch, if it is still at old.
func (w *Work) push(ctx context.Context, old string) error {
	g, address := w.remote()
	ref := heads + w.Branch
	return g.do(ctx, "push", "--quiet", "--force-with-lease="+ref+":"+old, address, w.CommitSHA+":"+ref)
}
