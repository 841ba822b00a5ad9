// Package app puts a gateway or a runner together from its parts, and starts and
// stops them in order. No other package knows them all.
package app

import (
	"context"
	"io"
	"log/slog"
	"maps"
	"runtime/debug"
	"slices"
	"time"

	"reins/internal/branch"
	"reins/internal/config"
	"reins/internal/datadir"
	"reins/internal/engine"
	"reins/internal/forge"
	"reins/internal/guard"
	"reins/internal/guard/address"
	"reins/internal/guard/approval"
	"reins/internal/guard/bridge"
	"reins/internal/guard/leak"
	"reins/internal/judge"
	"reins/internal/model"
	"reins/internal/roster"
	"reins/internal/run"
	"reins/internal/runtime/acp"
	"reins/internal/runtime/builtin"
	"reins/internal/runtime/command"
	"reins/internal/runtime/echo"
	"reins/internal/runtime/job"
	"reins/internal/store"
	"reins/internal/supervisor"
	"reins/internal/workspace"
)

// restAfter is how long after the last run's end the memory of a busy spell is
// given back. An idle program collects no garbage, so Go would take minutes.
const restAfter = 5 * time.Second

// Options configure a Gateway or a Runner. The caller holds the data folder's lock.
type Options struct {
	Config   *config.Config
	LogTo    io.Writer
	LogLevel slog.Level
	Version  string
	// OnDemand makes a gateway for one command: it listens on a free port, and
	// works only on the runs that somebody follows.
	OnDemand bool
}

// core is what a gateway and a runner both have: a ledger, an engine, and the
// runtimes that work on this machine, behind the guard.
type core struct {
	// Tenant is the id by which job agents know it.
	Tenant string
	// Log takes credentials out of what it is given.
	Log *slog.Logger

	opts       Options
	models     *model.Catalog
	guard      *guard.Guard
	bridge     *bridge.Bridge
	supervisor *supervisor.Supervisor
	runtimes   map[run.RuntimeName]run.Runtime

	store  *store.Store
	agents *roster.Roster
	engine *engine.Engine
}

// OpenStore opens the configured database.
func OpenStore(ctx context.Context, c *config.Config) (*store.Store, error) {
	return store.Open(ctx, store.Options{URL: c.Database, File: c.DataDir.Path(datadir.Database)})
}

// Models makes the configured models.
func Models(c *config.Config, version string) *model.Catalog {
	return model.NewCatalog(model.Options{Providers: c.Providers, Models: c.Models, UserAgent: userAgent(version)})
}

func userAgent(version string) string { return "Reins/" + version }

// newCore makes the runtimes. Nothing is opened or started yet.
func newCore(opts Options, moreSecrets ...string) (*core, error) {
	c, agent := opts.Config, userAgent(opts.Version)
	scanner := leak.New(append(c.Secrets(), moreSecrets...)...)
	k := &core{opts: opts, models: Models(c, opts.Version), runtimes: map[run.RuntimeName]run.Runtime{}}
	k.Log = slog.New(slog.NewTextHandler(scanner.Writer(opts.LogTo), &slog.HandlerOptions{Level: opts.LogLevel}))
	places := workspace.Places{Default: c.DataDir.Workspaces(), Hidden: []string{string(c.DataDir)}}
	if c.File != "" {
		places.Hidden = append(places.Hidden, c.File)
	}
	branches := &branch.Office{Dir: c.DataDir.Branches(), Places: places, Forges: map[string]*forge.Forge{}}
	for name, settings := range c.Forges {
		f, err := forge.New(name, settings, agent)
		if err != nil {
			return nil, c.Blame("forges."+name, err)
		}
		branches.Forges[name] = f
	}
	k.guard = &guard.Guard{Scanner: scanner, Places: places, Log: k.Log}
	k.bridge = &bridge.Bridge{Listen: c.Bridge.Listen, Models: k.models, Places: places, Branches: branches, Log: k.Log}
	k.supervisor = &supervisor.Supervisor{Places: places, PIDDir: c.DataDir.Processes(), Log: k.Log}

	k.add(run.RuntimeEcho, echo.Runtime{})
	k.add(run.RuntimeBuiltin, builtin.Runtime{Models: k.models, Places: places, UserAgent: agent, Addresses: k.fetchable()})
	k.add(run.RuntimeJob, job.Runtime{Bridge: k.bridge, Supervisor: k.supervisor, Tenant: func() string { return k.Tenant }})
	k.add(run.RuntimeACP, acp.Runtime{Bridge: k.bridge, Supervisor: k.supervisor, Version: opts.Version})
	k.add(run.RuntimeCommand, command.Runtime{Bridge: k.bridge, Supervisor: k.supervisor})
	return k, nil
}

// add puts a runtime behind the guard and the judge.
func (k *core) add(name run.RuntimeName, runtime run.Runtime) {
	k.runtimes[name] = k.guard.Around(judge.Judge{Checks: k.opts.Config.Checks, Places: k.guard.Places}.Around(runtime))
}

// fetchable says where a URL that an agent or a caller names may lead.
func (k *core) fetchable() address.Guard {
	return address.Guard{AllowPrivate: k.opts.Config.Fetch.AllowPrivate, Switch: "fetch.allow_private"}
}

// declared has the runtimes check the config's agents.
func (k *core) declared() (agents []run.Agent, err error) {
	c := k.opts.Config
	for _, id := range slices.Sorted(maps.Keys(c.Agents)) {
		if err := roster.Check(c.Agents[id], k.runtimes); err != nil {
			return nil, c.Blame("agents."+id, err)
		}
		agents = append(agents, c.Agents[id])
	}
	return agents, nil
}

// open opens the ledger and makes the engine. It fills in what opts lacks.
func (k *core) open(ctx context.Context, declared []run.Agent, opts engine.Options) (err error) {
	c := k.opts.Config
	if k.bridge.Listen != "" { // a port that is taken should stop the start, not the first job
		if _, err := k.bridge.Addr(); err != nil {
			return err
		}
	}
	if k.store, err = OpenStore(ctx, c); err != nil {
		return err
	}
	if k.agents, err = roster.Load(ctx, roster.Options{Store: k.store, Runtimes: k.runtimes, Declared: declared, File: c.File}); err != nil {
		return err
	}
	rest, onEnd := time.AfterFunc(restAfter, debug.FreeOSMemory), opts.OnEnd
	rest.Stop()
	opts.OnEnd = func(r run.Run) {
		if rest.Reset(restAfter); onEnd != nil {
			onEnd(r)
		}
	}
	opts.Store, opts.Agents, opts.Log, opts.OnDemand = k.store, k.agents, k.Log, k.opts.OnDemand
	opts.ConcurrentRuns, opts.QueuedRuns = c.Limits.ConcurrentRuns, c.Limits.QueuedRuns
	opts.Drain, opts.Retention = time.Duration(c.Limits.Drain), time.Duration(c.Retention.Runs)
	if k.engine, err = engine.New(ctx, opts); err != nil {
		return err
	}
	if k.Tenant, err = k.store.Tenant(ctx); err != nil {
		return err
	}
	k.supervisor.Reap()
	k.guard.Score = k.store.Score
	k.guard.Approvals, err = approval.Open(ctx, k.store, time.Duration(c.Approvals.Timeout))
	return err
}

func (k *core) close() error {
	k.supervisor.Close()
	k.bridge.Close()
	k.models.Close()
	if k.store == nil {
		return nil
	}
	return k.store.Close()
}
