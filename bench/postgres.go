package main

import (
	"context"
	"fmt"
	"math"
	"path/filepath"
	"syscall"
	"time"

	"reins/bench/pgserver"
)

const (
	// The round-trip times that the proxy adds: as within a data centre, and as between two nearby ones.
	nearRoundTrip = time.Millisecond
	farRoundTrip  = 4 * time.Millisecond

	// With these a node can do 16 runs a second, which is far below what the store can take.
	slowModelLatency = 250 * time.Millisecond
	fewConcurrent    = "limits: {concurrent_runs: 4}"

	burstRuns = 400
)

// measurePostgres measures Reins on a PostgreSQL server of its own, with default durability. All traffic
// to the server goes through a delay proxy, even when no delay is added.
func (b *bench) measurePostgres(ctx context.Context) (rows []row, err error) {
	if _, err := pgserver.FindBinaries(); err != nil {
		progress("  skipped: %v", err)
		return []row{{measure: "PostgreSQL", ours: math.NaN(), target: atMost(0)}}, nil
	}
	server, err := pgserver.New(ctx, filepath.Join(b.dir, "pg"))
	if err != nil {
		return nil, err
	}
	defer func() { server.Stop(syscall.SIGQUIT) }()
	if err := server.Start(ctx); err != nil {
		return nil, err
	}
	for _, measure := range []func(*postgresBench, context.Context) ([]row, error){
		(*postgresBench).measureRoundTrips, (*postgresBench).measureThroughput, (*postgresBench).measureScaling, (*postgresBench).measureBurst,
	} {
		p := &postgresBench{bench: *b, server: server}
		more, err := measure(p, ctx)
		p.stopDeployments()
		if err != nil {
			return rows, err
		}
		for _, r := range more {
			r.measure = "PostgreSQL, " + r.measure
			rows = append(rows, r)
		}
	}
	return rows, nil
}

// measureRoundTrips shows what the proxy's delays come to on this machine.
func (p *postgresBench) measureRoundTrips(ctx context.Context) (rows []row, err error) {
	d, err := p.newDeployment(ctx)
	if err != nil {
		return nil, err
	}
	for _, added := range []time.Duration{0, nearRoundTrip, farRoundTrip} {
		took, err := d.timeRoundTrip(ctx, added)
		if err != nil {
			return nil, err
		}
		rows = append(rows, row{measure: fmt.Sprintf("%d ms added: measured round trip, ms", added.Milliseconds()), ours: took})
	}
	return rows, nil
}

// measureThroughput compares one node, three nodes and DBOS, with and without a delay. The model answers
// at once, so the store is the limit.
func (p *postgresBench) measureThroughput(ctx context.Context) ([]row, error) {
	progress("  throughput")
	oneNode, err := p.startCluster(ctx, 1, "")
	if err != nil {
		return nil, err
	}
	threeNodes, err := p.startCluster(ctx, 3, "")
	if err != nil {
		return nil, err
	}
	busy := func(d *deployment, added time.Duration) *scenario {
		return &scenario{deployment: d, added: added, width: sessions, length: p.loadTime / rounds}
	}
	one, oneDelayed := busy(oneNode, 0), busy(oneNode, nearRoundTrip)
	// Every client is sent every run's events, so one node and three must have the same number of clients.
	threeClients := oneNode.withClients(len(threeNodes.nodes))
	single, singleDelayed := busy(threeClients, 0), busy(threeClients, nearRoundTrip)
	three, threeDelayed := busy(threeNodes, 0), busy(threeNodes, nearRoundTrip)
	lone := &scenario{deployment: oneNode, added: nearRoundTrip, width: 1, length: p.loadTime / rounds / 2}
	scenarios := []*scenario{three, single, one, oneDelayed, singleDelayed, threeDelayed, lone}

	dbos := busy(nil, nearRoundTrip)
	if p.isolated {
		dbos.deployment, err = p.startDBOS(ctx)
		if err != nil {
			return nil, err
		}
		scenarios = append(scenarios, dbos)
	}
	if err := p.runScenarios(ctx, rounds, scenarios...); err != nil {
		return nil, err
	}

	compare := func(measure string, ours *scenario, name string, other *scenario, t target, of func(*scenario) float64) row {
		r := row{measure: measure, ours: of(ours), target: t}
		if other.deployment != nil {
			r.beside = comparison{name, of(other)}
		}
		return r
	}
	rate := (*scenario).rate
	roundTrips := func(s *scenario) float64 { return s.perRun(s.roundTrips) }
	cpu := func(s *scenario) float64 { return s.perRun(s.cpu) }
	postgresCPU := func(s *scenario) float64 { return s.perRun(s.postgresCPU) }
	return []row{
		compare("32 sessions, 1 ms: runs a second", oneDelayed, "no delay", one, atLeastTimes(0.7), rate),
		compare("32 sessions, 1 ms: runs a second", oneDelayed, "DBOS", dbos, atLeastTimes(1), rate),
		compare("32 sessions, 1 ms: round trips a run", oneDelayed, "DBOS", dbos, target{}, roundTrips),
		compare("32 sessions, 1 ms: own CPU a run, ms", oneDelayed, "DBOS", dbos, target{}, cpu),
		compare("32 sessions, 1 ms: database CPU a run, ms", oneDelayed, "DBOS", dbos, target{}, postgresCPU),
		{measure: "one run at a time, 1 ms: round trips a run", ours: roundTrips(lone), target: atMost(12)},
		{measure: "one run at a time, 1 ms: final p50, ms", ours: lone.total.finals.median()},
		compare("three nodes, no delay: runs a second", three, "one node", single, atLeastTimes(0.9), rate),
		compare("three nodes, 1 ms: runs a second", threeDelayed, "one node", singleDelayed, atLeastTimes(0.9), rate),
		compare("three nodes, no delay: own CPU a run, ms", three, "one node", single, target{}, cpu),
		compare("three nodes, no delay: database CPU a run, ms", three, "one node", single, target{}, postgresCPU),
	}, nil
}

// measureScaling compares three nodes with one when each node's limit of concurrent runs is the bottleneck.
// When all the load goes to one node, the other two help only if they take over its queued runs.
func (p *postgresBench) measureScaling(ctx context.Context) ([]row, error) {
	progress("  a slow model")
	p.model = newFakeModel(slowModelLatency)
	p.cleanups = append(p.cleanups, p.model.Close)
	oneNode, err := p.startCluster(ctx, 1, fewConcurrent)
	if err != nil {
		return nil, err
	}
	threeNodes, err := p.startCluster(ctx, 3, fewConcurrent)
	if err != nil {
		return nil, err
	}
	// Nodes are partly idle while a round's last runs finish, so these rounds are fewer and longer.
	busy := func(d *deployment) *scenario {
		return &scenario{deployment: d, width: sessions, length: 2 * p.loadTime / rounds}
	}
	one := busy(oneNode)
	spread := busy(threeNodes)
	skewed := busy(threeNodes.sendingTo(threeNodes.nodes[0]))
	if err := p.runScenarios(ctx, 3, spread, one, skewed); err != nil {
		return nil, err
	}
	beside := comparison{"one node", one.rate()}
	return []row{
		{"three nodes, slow model, load spread: runs a second", spread.rate(), beside, atLeastTimes(2.5)},
		{"three nodes, slow model, load on one: runs a second", skewed.rate(), beside, atLeastTimes(2.5)},
	}, nil
}

// measureBurst submits many runs at the same moment to three nodes that are far from the database.
func (p *postgresBench) measureBurst(ctx context.Context) ([]row, error) {
	progress("  a burst")
	d, err := p.startCluster(ctx, 3, "")
	if err != nil {
		return nil, err
	}
	d.proxy.SetOneWay(farRoundTrip / 2)
	r := runRound(ctx, d.nodes, burstRuns, 0)
	d.proxy.SetOneWay(0)
	if err := r.err(); err != nil {
		progress("  %v", err)
	}
	return []row{
		{measure: "400 runs at once, three nodes, 4 ms: refused or failed", ours: float64(len(r.failures)), target: atMost(0)},
		{measure: "400 runs at once, three nodes, 4 ms: seconds", ours: r.elapsed.Seconds()},
	}, ctx.Err()
}
