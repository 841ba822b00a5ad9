package app

import (
	"slices"

	"reins/internal/app/config"
	"reins/internal/core/run"
	"reins/internal/runtime/builtin"
)

// builtin makes the built-in agent's runtime. The store is not open yet.
func (k *core) builtin(c *config.Config) run.Runtime {
	return builtin.Runtime{
		Models: k.models, Roots: k.guard.Roots, UserAgent: userAgent(k.opts.Version), Addresses: fetchable(c),
		Search: c.Search, Transcriber: k.models.Transcriber(c.Transcription, c.Providers[c.Transcription.Provider]),
		Toolsets: slices.Concat(k.knowledgeKits(c), k.gatewayKits, k.mcpKits()),
	}
}
