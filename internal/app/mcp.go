package app

import (
	"reins/internal/agent/mcp"
	"reins/internal/agent/tool"
)

// newMCPPool returns the pool of MCP connections, which does no work until a run needs a server.
func (k *core) newMCPPool() *mcp.Pool {
	return &mcp.Pool{
		Roots: k.guard.Roots, PIDDir: k.opts.Config.DataDir.Processes(), Log: k.Log,
		Version: k.opts.Version, UserAgent: userAgent(k.opts.Version),
	}
}

func (k *core) mcpToolsets() []tool.ToolsetFunc { return []tool.ToolsetFunc{k.mcp.Toolset} }
