package workspace

import (
	"maps"
	"path/filepath"
	"slices"

	"reins/internal/core/run"
)

// Server returns the settings under which one of an agent's MCP programs runs.
// It works, and keeps its caches, in a folder of its own. In the agent's, a file
// such as .npmrc would let the agent choose the code that gets the server's secrets.
func (r Roots) Server(a run.Agent, name string) run.Agent {
	server, folder := a.MCP[name], filepath.Join(r.Default, ".mcp", a.ID, name)
	env := map[string]string{"HOME": folder}
	maps.Copy(env, server.Env)
	a.Sandbox.Network = true
	if server.Sandbox != nil {
		a.Sandbox = *server.Sandbox
	}
	return run.Agent{ID: a.ID, Workspace: folder, Env: env, Sandbox: a.Sandbox}
}

func (r Roots) checkServers(a run.Agent) error {
	for _, name := range slices.Sorted(maps.Keys(a.MCP)) {
		if a.MCP[name].Command == nil {
			continue
		}
		if err := r.checkAgent(r.Server(a, name)); err != nil {
			return run.Within("mcp."+name, err)
		}
	}
	return nil
}
