package app

import (
	"context"

	"reins/internal/agent/tool"
	"reins/internal/core/run"
)

// errandKit lets the built-in agent hand work to other agents, and write to chats.
func (g *Gateway) errandKit(_ context.Context, task run.Task) (kit tool.Toolset, err error) {
	if task.Run.From.NoTools {
		return kit, nil
	}
	if p := task.Run.Options.Parent; p == nil || len(p.Ancestors) < run.MaxDepth {
		kit = tool.Delegate(task.Agent.ID, g.agents.All(), func(ctx context.Context, errand run.Subtask) (run.Run, error) {
			return g.engine.Delegate(ctx, task, errand)
		})
	}
	if g.channels.Any() {
		kit.Tools = append(kit.Tools, tool.Message(task.Run, g.channels))
	}
	return kit, nil
}
