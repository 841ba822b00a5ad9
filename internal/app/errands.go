package app

import (
	"context"

	"reins/internal/agent/tool"
	"reins/internal/core/run"
)

// delegationToolset lets the built-in agent hand work to other agents, and write to chats.
func (g *Gateway) delegationToolset(_ context.Context, task run.Task) (tools tool.Toolset, err error) {
	if task.Run.From.NoTools {
		return tools, nil
	}
	if p := task.Run.Options.Parent; p == nil || len(p.Ancestors) < run.MaxDepth {
		tools = tool.Delegate(task.Agent.ID, g.agents.All(), func(ctx context.Context, subtask run.Subtask) (run.Run, error) {
			return g.engine.Delegate(ctx, task, subtask)
		})
	}
	if g.channels.Any() {
		tools.Tools = append(tools.Tools, tool.Message(task.Run, g.channels))
	}
	return tools, nil
}
