package app

import (
	"context"

	"reins/internal/agent/tool"
	"reins/internal/cron"
	"reins/internal/run"
)

// openCron comes after the engine and the channels.
func (g *Gateway) openCron(context.Context) error {
	g.cron = &cron.Clock{}
	return nil
}

func (g *Gateway) cronKit(context.Context, run.Task) (tool.Kit, error) { return tool.Kit{}, nil }
