package app

import "reins/internal/agent/tool"

// knowledgeKits are the workspace's instructions, skills and memory.
func (k *core) knowledgeKits() []tool.Source { return nil }
