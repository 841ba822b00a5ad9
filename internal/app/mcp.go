package app

import (
	"reins/internal/agent/mcp"
	"reins/internal/agent/tool"
)

// newPool returns the pool of MCP connections, which does no work until a run needs a server.
func (k *core) newPool() *mcp.Pool {
	return &mcp.Pool{
		Roots: k.guard.Roots, PIDDir: k.opts.Config.DataDir.Processes(), Log: k.Log,
		Version: k.opts.Version, UserAgent: userAgent(k.opts.Version),
	}
}

func (k *core) mcpKits() []tool.ToolsetFunc { return []tool.ToolsetFunc{k.mcp.Toolset} }
