package app

import (
	"context"

	"reins/internal/agent/tool"
	"reins/internal/core/run"
	"reins/internal/ingress/cron"
)

// openCron comes after the engine and the channels.
func (g *Gateway) openCron(context.Context) error {
	g.cron = cron.New(cron.Options{
		Store: g.store, Engine: g.engine, Agents: g.agents, Models: g.models, Roots: g.guard.Roots, Post: g.channels, Log: g.Log,
	})
	return nil
}

// scheduleToolset lets the built-in agent keep schedules. A sub-agent's would outlive its parent's bounds.
func (g *Gateway) scheduleToolset(ctx context.Context, task run.Task) (tools tool.Toolset, err error) {
	switch r := task.Run; r.Source {
	case run.SourceAgent:
	case run.SourceCron:
		// Any other schedule is the operator's to end.
		if s, err := g.cron.Get(ctx, r.Options.Schedule); err == nil && s.Repeats() && s.Creator.Session != "" {
			tools.Tools = []tool.Tool{tool.EndSchedule(s.ID, g.cron)}
		}
	default:
		tools.Tools = []tool.Tool{tool.Schedule(ctx, r, g.cron)}
	}
	return tools, nil
}
