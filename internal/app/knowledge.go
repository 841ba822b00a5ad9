package app

import (
	"reins/internal/agent/knowledge"
	"reins/internal/agent/tool"
	"reins/internal/app/config"
	"reins/internal/core/session"
)

// knowledgeToolsets are the workspace's instructions, skills and memory. The store is not open yet.
func (k *core) knowledgeToolsets(c *config.Config) []tool.ToolsetFunc {
	library := knowledge.NewLibrary(k.guard.Roots, func() knowledge.HistoryStore { return k.store }, owners(c))
	return []tool.ToolsetFunc{library.Toolset}
}

// owners returns the owner's ids on each channel.
func owners(c *config.Config) map[session.Channel][]string {
	ids := map[session.Channel][]string{}
	for name, settings := range c.Channels.Enabled() {
		ids[name] = settings.Shared().Owner
	}
	return ids
}
