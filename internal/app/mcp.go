package app

import (
	"reins/internal/agent/mcp"
	"reins/internal/agent/tool"
)

func (k *core) newPool() *mcp.Pool {
	return &mcp.Pool{
		Places: k.guard.Places, PIDDir: k.opts.Config.DataDir.Processes(), Log: k.Log,
		Version: k.opts.Version, UserAgent: userAgent(k.opts.Version),
	}
}

func (k *core) mcpKits() []tool.Source { return []tool.Source{k.mcp.Kit} }
