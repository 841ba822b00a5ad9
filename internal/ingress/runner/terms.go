package runner

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"reins/internal/core/run"
)

// Around has a runtime, with its guard, work under the gateway's terms, and leave
// an event for all that must be reported.
func (r *Runner) Around(inner run.Runtime) run.Runtime { return bound{inner, r} }

type bound struct {
	run.Runtime
	runner *Runner
}

func (b bound) Run(ctx context.Context, task run.Task) (run.Result, error) {
	terms := task.Run.Options.RemoteSettings
	if terms == nil {
		return run.Result{}, run.Errorf(run.CodeInvalid, "the run is no gateway's: give the runner a data folder of its own")
	}
	task.Agent, task.Journal = b.runner.under(*terms, task.Agent), journal{task.Journal, context.WithoutCancel(ctx)}
	if err := b.runner.keys.await(ctx, b.runner.opts.Patience); err != nil {
		return run.Result{}, err
	}
	if err := b.Check(task.Agent); err != nil {
		return run.Result{}, run.Errorf(run.CodeAgentUnavailable, "the gateway's settings for agent %s do not suit the runner's: %v", task.Agent.ID, err)
	}
	return b.Runtime.Run(ctx, task)
}

// under puts the gateway's settings in an agent. What it runs, where, and what
// that can reach stay the runner's, and the runner's own policy and dlp can only
// make the gateway's stricter.
func (r *Runner) under(t run.RemoteSettings, a run.Agent) run.Agent {
	a.Instructions, a.Thinking = cmp.Or(t.Instructions, a.Instructions), cmp.Or(t.Thinking, a.Thinking)
	if r.opts.Borrower != nil {
		a.Model, a.ModelMap = t.Model, maps.Clone(t.ModelMap)
	}
	a.Budget = t.Budget
	a.Budget.AllowanceUSD = &t.AllowanceUSD
	a.Floor, a.Policy = a.Policy, t.Policy
	order := []run.DLP{run.DLPOff, "", run.DLPRedact, run.DLPBlock}
	if slices.Index(order, t.DLP) > slices.Index(order, a.DLP) {
		a.DLP = t.DLP
	}
	return a
}

// journal adds the events of the runner's own streams.
type journal struct {
	run.Journal
	life context.Context
}

func (j journal) Record(ctx context.Context, step run.Step) error {
	step.Events = slices.Clip(step.Events)
	for _, entry := range step.Audit {
		step.Events = append(step.Events, run.NewEvent(streamAudit, entry))
	}
	return j.Journal.Record(ctx, step)
}

// Charge has the gateway told at once. If that is not stored, the run's result makes up for it.
func (j journal) Charge(hold run.Reservation, used run.Usage) {
	j.Journal.Charge(hold, used)
	if used != (run.Usage{}) {
		ctx, cancel := context.WithTimeout(j.life, time.Second)
		defer cancel()
		_ = j.Journal.Record(ctx, run.Step{Events: []run.Event{run.NewEvent(streamUsage, run.Spent{Model: hold.Model, Usage: used})}})
	}
}
