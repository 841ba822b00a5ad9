package app

import (
	"reins/internal/agent/knowledge"
	"reins/internal/agent/tool"
	"reins/internal/config"
	"reins/internal/session"
)

// knowledgeKits are the workspace's instructions, skills and memory. The store is not open yet.
func (k *core) knowledgeKits(c *config.Config) []tool.Source {
	library := &knowledge.Library{Places: k.guard.Places, Past: func() knowledge.Past { return k.store }, Owners: map[session.Channel][]string{}}
	for name, settings := range c.Channels.Enabled() {
		library.Owners[name] = settings.Shared().Owner
	}
	return []tool.Source{library.Kit}
}
