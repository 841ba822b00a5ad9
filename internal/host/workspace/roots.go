package workspace

import (
	"cmp"
	"maps"
	"path/filepath"
	"regexp"
	"slices"

	"reins/internal/core/run"
	"reins/internal/host/sandbox"
)

// Roots says where agents work, and where they never may.
type Roots struct {
	// Default holds a folder for each agent that names none.
	Default string
	// Hidden are the data folder and the config file.
	Hidden []string
}

// Of returns an agent's workspace.
func (r Roots) Of(a run.Agent) Workspace {
	return Workspace(cmp.Or(a.Workspace, filepath.Join(r.Default, a.ID)))
}

// Open is Of for each use of the files. It checks the folder again: a stored
// agent may be older than the config, and another agent may have moved a link.
func (r Roots) Open(a run.Agent) (Workspace, error) {
	return r.Of(a), sandbox.Profile{Off: true, Workspace: string(r.Of(a)), Hidden: r.Hidden}.Check()
}

// Reach returns the place that a name leads to in an agent's workspace, if permit
// allows it. A name that leads nowhere there is refused as forbidden.
func (r Roots) Reach(a run.Agent, name string, resolve func(Workspace, string) (Path, error), permit func(Path) error) (w Workspace, at Path, err error) {
	w, err = r.Open(a)
	if err == nil {
		at, err = resolve(w, name)
	}
	if err == nil {
		if err := permit(at); err != nil {
			return w, at, err
		}
		_, err = r.Open(a) // a person may have taken minutes
	}
	if err != nil {
		return w, at, run.Errorf(run.CodeForbidden, "%v", err)
	}
	return w, at, nil
}

// Shell returns how an agent's processes are started.
func (r Roots) Shell(a run.Agent) Shell {
	// A private home has no Git identity, and a commit needs one.
	name, email := "Reins agent "+a.ID, a.ID+"@reins.invalid"
	env := map[string]string{"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email, "GIT_COMMITTER_NAME": name, "GIT_COMMITTER_EMAIL": email}
	maps.Copy(env, a.Env)
	return Shell{Env: env, Skills: a.Skills, Profile: sandbox.Profile{
		Off: a.Sandbox.Off, Workspace: string(r.Of(a)), Read: a.Sandbox.Read, Write: a.Sandbox.Write, Network: a.Sandbox.Network, Hidden: r.Hidden,
	}}
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// Check refuses paths through which an agent could read the gateway's token and
// approve itself. Whether this machine has a sandbox shows when a child starts.
func (r Roots) Check(a run.Agent) error { return cmp.Or(r.checkAgent(a), r.checkServers(a)) }

func (r Roots) checkAgent(a run.Agent) error {
	for name := range a.Env {
		if !variableName.MatchString(name) {
			return run.BadField("env", "%.80q is not a variable's name", name)
		}
	}
	profile := sandbox.Profile{Off: true, Workspace: string(r.Of(a)), Hidden: r.Hidden}
	if !filepath.IsAbs(profile.Workspace) {
		return run.BadField("workspace", "must be an absolute path")
	}
	if err := profile.Check(); err != nil {
		return run.BadField("workspace", "%v", err)
	}
	profile.Read = a.Sandbox.Read
	profile.Write = a.Sandbox.Write
	if len(profile.Read)+len(profile.Write) == 0 {
		return nil
	}
	if slices.ContainsFunc(slices.Concat(profile.Read, profile.Write), func(path string) bool { return !filepath.IsAbs(path) }) {
		return run.BadField("sandbox", "its paths must be absolute")
	}
	if err := profile.Check(); err != nil {
		return run.BadField("sandbox", "%v", err)
	}
	return nil
}
