package app

import (
	"maps"
	"slices"

	"reins/internal/guard"
	"reins/internal/guard/address"
	"reins/internal/guard/bridge"
	"reins/internal/guard/leak"
	"reins/internal/roster"
	"reins/internal/run"
	"reins/internal/runtime/builtin"
	"reins/internal/runtime/echo"
	"reins/internal/runtime/job"
	"reins/internal/workspace"
)

// runtimes makes every runtime, behind the guard, and has them check the
// config's agents. Nothing is opened or started yet.
func (g *Gateway) runtimes(scanner *leak.Scanner) (roster.Options, error) {
	c := g.opts.Config
	places := workspace.Places{Default: c.DataDir.Workspaces(), Hidden: []string{string(c.DataDir)}}
	if c.File != "" {
		places.Hidden = append(places.Hidden, c.File)
	}
	g.guard = &guard.Guard{Scanner: scanner, Places: places, Log: g.Log}
	g.bridge = &bridge.Bridge{Listen: c.Bridge.Listen, Models: g.models, Places: places, Log: g.Log}
	g.supervisor = &job.Supervisor{Places: places, PIDDir: c.DataDir.Processes(), Log: g.Log}

	runtimes := map[run.RuntimeName]run.Runtime{
		run.RuntimeEcho: echo.Runtime{},
		run.RuntimeBuiltin: builtin.Runtime{
			Models: g.models, Places: places, UserAgent: userAgent(g.opts.Version),
			Addresses: address.Guard{AllowPrivate: c.Fetch.AllowPrivate, Switch: "fetch.allow_private"},
		},
		run.RuntimeJob: job.Runtime{Bridge: g.bridge, Supervisor: g.supervisor},
	}
	for name, runtime := range runtimes {
		runtimes[name] = g.guard.Around(runtime)
	}

	opts := roster.Options{Runtimes: runtimes, File: c.File}
	for _, id := range slices.Sorted(maps.Keys(c.Agents)) {
		if err := roster.Check(c.Agents[id], runtimes); err != nil {
			return opts, c.Blame("agents."+id, err)
		}
		opts.Declared = append(opts.Declared, c.Agents[id])
	}
	return opts, nil
}
