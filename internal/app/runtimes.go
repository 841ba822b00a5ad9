package app

import (
	"context"
	"crypto/x509"
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"reins/internal/branch"
	"reins/internal/forge"
	"reins/internal/guard"
	"reins/internal/guard/address"
	"reins/internal/guard/approval"
	"reins/internal/guard/bridge"
	"reins/internal/guard/leak"
	"reins/internal/judge"
	"reins/internal/roster"
	"reins/internal/run"
	"reins/internal/runtime/acp"
	"reins/internal/runtime/builtin"
	"reins/internal/runtime/command"
	"reins/internal/runtime/echo"
	"reins/internal/runtime/job"
	"reins/internal/runtime/webhook"
	"reins/internal/supervisor"
	"reins/internal/workspace"
)

// runtimes makes every runtime, behind the guard and the judge, and has them
// check the config's agents. Nothing is opened or started yet.
func (g *Gateway) runtimes(scanner *leak.Scanner) (roster.Options, error) {
	c := g.opts.Config
	places := workspace.Places{Default: c.DataDir.Workspaces(), Hidden: []string{string(c.DataDir)}}
	if c.File != "" {
		places.Hidden = append(places.Hidden, c.File)
	}
	g.guard = &guard.Guard{Scanner: scanner, Places: places, Log: g.Log}
	branches := &branch.Office{Dir: c.DataDir.Branches(), Places: places, Forges: map[string]*forge.Forge{}}
	for name, settings := range c.Forges {
		f, err := forge.New(name, settings, userAgent(g.opts.Version))
		if err != nil {
			return roster.Options{}, c.Blame("forges."+name, err)
		}
		branches.Forges[name] = f
	}
	g.bridge = &bridge.Bridge{Listen: c.Bridge.Listen, Models: g.models, Places: places, Branches: branches, Log: g.Log}
	g.supervisor = &supervisor.Supervisor{Places: places, PIDDir: c.DataDir.Processes(), Log: g.Log}
	roots, err := rootsWith(c.Webhooks.CAFile)
	if err != nil {
		return roster.Options{}, c.Blame("webhooks", run.BadField("ca_file", "%v", err))
	}
	hooks := webhook.Options{
		Addresses:   address.Guard{AllowPrivate: c.Webhooks.AllowPrivate, Switch: "webhooks.allow_private", RootCAs: roots},
		IdleTimeout: time.Duration(c.Webhooks.IdleTimeout), MaxRun: time.Duration(c.Webhooks.MaxRun),
		SecretKey: c.SecretKey, Scanner: scanner, UserAgent: userAgent(g.opts.Version), Log: g.Log,
		RetryDelays: c.Webhooks.RetryDelays,
	}
	g.webhooks = webhook.New(hooks)

	runtimes := map[run.RuntimeName]run.Runtime{
		run.RuntimeEcho: echo.Runtime{},
		run.RuntimeBuiltin: builtin.Runtime{
			Models: g.models, Places: places, UserAgent: userAgent(g.opts.Version),
			Addresses: g.fetchable(),
		},
		run.RuntimeJob:     job.Runtime{Bridge: g.bridge, Supervisor: g.supervisor, Tenant: func() string { return g.Tenant }},
		run.RuntimeACP:     acp.Runtime{Bridge: g.bridge, Supervisor: g.supervisor, Version: g.opts.Version},
		run.RuntimeCommand: command.Runtime{Bridge: g.bridge, Supervisor: g.supervisor},
		run.RuntimeWebhook: g.webhooks,
		run.RuntimeLocal:   g.webhooks,
	}
	for name, runtime := range runtimes {
		runtimes[name] = g.guard.Around(judge.Judge{Checks: c.Checks, Places: places}.Around(runtime))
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

// link gives the guard and the runtimes the parts that have since been opened.
func (g *Gateway) link(ctx context.Context) (err error) {
	c := g.opts.Config
	if g.Tenant, err = g.store.Tenant(ctx); err != nil {
		return err
	}
	g.supervisor.Reap()
	g.webhooks.Links = webhook.Links{Store: g.store, BaseURL: g.baseURL(), Wait: g.engine.Wait, Agent: func(id string) (run.Agent, error) {
		e, err := g.agents.Get(id)
		return e.Agent.Agent, err
	}}
	// Starting is how the file's URLs are saved again.
	for id, a := range c.Agents {
		if a.Runtime == run.RuntimeWebhook && err == nil {
			err = g.store.DisableWebhook(ctx, id, false)
		}
	}
	if err != nil {
		return err
	}
	g.guard.Score = g.store.Score
	g.guard.Approvals, err = approval.Open(ctx, g.store, time.Duration(c.Approvals.Timeout))
	return err
}

// rootsWith returns the system's roots with those of a PEM file, or nil for no file.
func rootsWith(file string) (*x509.CertPool, error) {
	if file == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(pem) {
		return nil, errors.New("holds no PEM certificate")
	}
	return roots, nil
}
