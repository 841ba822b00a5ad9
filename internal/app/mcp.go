package app

import (
	"context"
	"errors"
	"io"

	"reins/internal/agent/tool"
	"reins/internal/config"
	"reins/internal/mcp"
)

func (k *core) newPool() *mcp.Pool {
	return &mcp.Pool{
		Places: k.guard.Places, PIDDir: k.opts.Config.DataDir.Processes(), Log: k.Log,
		Version: k.opts.Version, UserAgent: userAgent(k.opts.Version),
	}
}

func (k *core) mcpKits() []tool.Source { return []tool.Source{k.mcp.Kit} }

// ProbeMCP connects to one of an agent's MCP servers as a run would, and closes it
// again. It returns the names of its tools, and what a run would be warned of. A
// gateway may be running meanwhile. The error holds none of the config's secrets.
func ProbeMCP(ctx context.Context, c *config.Config, version, agent, server string) (tools, faults []string, err error) {
	k, err := newCore(Options{Config: c, LogTo: io.Discard, Version: version})
	if err != nil {
		return nil, nil, err
	}
	if tools, faults, err = k.mcp.Probe(ctx, c.Agents[agent], server); err != nil {
		safe, _ := k.guard.Scanner.Redact(err.Error())
		err = errors.New(safe)
	}
	return tools, faults, errors.Join(err, k.close())
}
