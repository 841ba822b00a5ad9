package guard

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"reins/internal/core/run"
	"reins/internal/core/store"
	"reins/internal/guard/approval"
	"reins/internal/guard/budget"
	"reins/internal/guard/leak"
	"reins/internal/guard/policy"
	"reins/internal/host/snapshot"
	"reins/internal/host/workspace"
)

// Guard holds the state that all runs of a gateway or runner share.
type Guard struct {
	Store     *store.Store
	Approvals *approval.Service
	Scanner   *leak.Scanner
	Roots     workspace.Roots
	// Snapshots records what runs change, so that it can be undone.
	Snapshots *snapshot.Store
	// Score returns an agent's credit score, or 0 if it has none yet.
	Score func(ctx context.Context, agent string) (int, error)
	// AskGateway replaces Score on a runner. It asks the gateway for the agent's score and for its
	// policy decision.
	AskGateway func(context.Context, run.Run, run.Intent) (run.PolicyDecision, error)
	// Salt is set on a runner, so that the gateway cannot guess a short command from its reported hash.
	Salt string
	Log  *slog.Logger

	unpriced sync.Map // set of the models whose missing price has been warned about
}

// Wrap returns a runtime that runs inner under the guard.
func (g *Guard) Wrap(inner run.Runtime) run.Runtime {
	return guardedRuntime{g, snapshotRuntime{g, inner}}
}

type guardedRuntime struct {
	guard *Guard
	run.Runtime
}

func (r guardedRuntime) Check(a run.Agent) error {
	if !slices.Contains([]run.DLP{"", run.DLPRedact, run.DLPBlock, run.DLPOff}, a.DLP) {
		return run.BadField("dlp", "must be redact, block or off")
	}
	return cmp.Or(run.PrefixField("budget", budget.Check(a.Budget)), run.PrefixField("policy", policy.Check(a.Policy)), checkActions(a), r.Runtime.Check(a))
}

// checkActions rejects a rule with a misspelt action, which would never match. An agent with the
// CustomActions capability may name any action.
func checkActions(a run.Agent) error {
	for i, rule := range a.Policy.Rules {
		if !a.Capabilities.CustomActions && !slices.Contains(run.Actions, rule.Action) {
			return run.BadField("policy.rules."+strconv.Itoa(i)+".action", "%s is not an action: use %s", rule.Action, run.Choices(run.Actions))
		}
	}
	return nil
}

func (r guardedRuntime) Run(ctx context.Context, task run.Task) (run.Result, error) {
	task.Agent = task.Agent.WithParentLimits(task.Run.Options.Parent)
	g := &runGuard{Guard: r.guard, Journal: task.Journal, run: task.Run, agent: task.Agent}
	task.Guard = g
	if task.Agent.DLP == run.DLPOff {
		return r.Runtime.Run(ctx, task)
	}
	journal := &redactingJournal{runGuard: g, stream: r.guard.Scanner.Stream()}
	task.Journal = journal
	result, err := r.Runtime.Run(ctx, task)
	return journal.redactResult(ctx, result, err)
}

// runGuard is one run's run.Guard.
type runGuard struct {
	*Guard
	run.Journal
	run   run.Run
	agent run.Agent

	score   atomic.Int64 // the agent's credit score, as read for the latest decision
	audited sync.Map     // set of the leak audit entries written so far, so that none is repeated
}

func (g *runGuard) audit(ctx context.Context, entries ...run.AuditEntry) error {
	if len(entries) == 0 {
		return nil
	}
	return g.Record(ctx, run.Step{Audit: entries})
}
