package workspace

import (
	"cmp"
	"path/filepath"

	"reins/internal/run"
)

// Places says where agents work, and where they never may.
type Places struct {
	// Default holds a folder for each agent that names none.
	Default string
	// Hidden are the data folder and the config file.
	Hidden []string
}

// Of returns an agent's workspace.
func (p Places) Of(a run.Agent) Workspace {
	return Workspace(cmp.Or(a.Workspace, filepath.Join(p.Default, a.ID)))
}

// Check refuses a workspace from which an agent could read the gateway's token
// and approve itself.
func (p Places) Check(a run.Agent) error {
	w := p.Of(a)
	if !filepath.IsAbs(string(w)) {
		return run.BadField("workspace", "must be an absolute path")
	}
	for _, hidden := range p.Hidden {
		if w.Contains(hidden) {
			return run.BadField("workspace", "contains %s, which agents must not read: choose a folder beside it or below it", hidden)
		}
	}
	return nil
}
