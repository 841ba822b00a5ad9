package app

import (
	"reins/internal/agent/mcp"
	"reins/internal/agent/tool"
)

func (k *core) newPool() *mcp.Pool {
	return &mcp.Pool{
		Roots: k.guard.Roots, PIDDir: k.opts.Config.DataDir.Processes(), Log: k.Log,
		Version: k.opts.Version, UserAgent: userAgent(k.opts.Version),
	}
}

func (k *core) mcpKits() []tool.ToolsetFunc { return []tool.ToolsetFunc{k.mcp.Toolset} }
