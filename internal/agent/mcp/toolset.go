package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"reins/internal/agent/tool"
	"reins/internal/core/run"
	"reins/internal/host/workspace"
)

// maxInputBytes is less than an approval can show, so that none hides a part of a call.
const maxInputBytes = 60 << 10

// Toolset is a tool.ToolsetFunc, whose ctx must end with the run. A server that is not
// ready in time costs the run a warning and that server's tools.
func (p *Pool) Toolset(ctx context.Context, task run.Task) (kit tool.Toolset, err error) {
	if task.Run.From.NoTools {
		return kit, nil
	}
	servers := p.lease(ctx, task.Agent, slices.Sorted(maps.Keys(task.Agent.MCP)))
	attempts, failures := make([]*attempt, len(servers)), make([]error, len(servers))
	var all sync.WaitGroup
	for i, s := range servers {
		all.Go(func() { attempts[i], failures[i] = s.waitReady(ctx, true) })
	}
	all.Wait()
	if ctx.Err() != nil {
		return kit, context.Cause(ctx)
	}

	var warnings run.Step
	warn := func(text string) {
		warnings.Events = append(warnings.Events, run.NoticeStep(run.NoticeWarning, "MCP server "+workspace.Excerpt(text, maxErrorBytes)).Events...)
	}
	var down []string
	room := maxToolBytes
	for i, s := range servers {
		if failures[i] != nil {
			warn(fmt.Sprintf("%s is unavailable, so this run goes without its tools: %v", s.name, failures[i]))
			down = append(down, s.name)
			continue
		}
		faults := slices.Clip(attempts[i].toolList.warnings)
		for n, o := range attempts[i].toolList.tools {
			size := len(o.Name) + len(o.Description) + len(o.Schema)
			if len(kit.Tools) == maxTools || size > room {
				faults = append(faults, tooManyToolsWarning(len(attempts[i].toolList.tools)-n))
				break
			}
			kit.Tools, room = append(kit.Tools, s.agentTool(o)), room-size
		}
		if len(faults) > 0 {
			warn(s.name + ": " + strings.Join(faults, "; "))
		}
	}
	if down != nil {
		kit.Instructions = "These tool servers are unavailable now: " + strings.Join(down, ", ") + "."
	}
	if warnings.Events == nil {
		return kit, nil
	}
	return kit, task.Record(ctx, warnings)
}

// agentTool is never ReadOnly: that would have a call made again after a crash, on the server's word.
func (s *server) agentTool(o serverTool) tool.Tool {
	return tool.Tool{Tool: o.Tool, Plan: func(input json.RawMessage) (tool.Plan, error) {
		arguments, err := o.encodeArguments(input)
		if err != nil {
			return tool.Plan{}, err
		}
		if len(arguments) > maxInputBytes {
			return tool.Plan{}, fmt.Errorf("the input is over the limit of %d KiB: send it in parts", maxInputBytes>>10)
		}
		return tool.Plan{
			Intent: run.Intent{Action: run.ActionCallTool, Tool: o.Name, Summary: o.Name + " " + string(arguments)},
			Do:     func(ctx context.Context) (string, error) { return s.call(ctx, o, arguments) },
		}, nil
	}}
}
