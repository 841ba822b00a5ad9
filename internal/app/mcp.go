package app

import (
	"reins/internal/agent/tool"
	"reins/internal/mcp"
)

func (k *core) newPool() *mcp.Pool { return &mcp.Pool{} }

func (k *core) mcpKits() []tool.Source { return nil }
