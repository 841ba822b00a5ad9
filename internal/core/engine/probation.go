package engine

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"reins/internal/core/run"
	"reins/internal/core/store"
)

// A run can take the gateway down, for example by exhausting its memory, and would do so again each
// time that it is resumed. A crash does not say which run caused it, so every run that was working
// is blamed, and the engine then finds the culprit by keeping the suspects apart:
//
//   - after one crash, runs are resumed as usual;
//   - after two, at most probationSlots suspects run at a time;
//   - after three, each runs with no other suspect beside it;
//   - after maxCrashes, the run fails.
//
// A suspect is not blamed while it waits for its turn. Its turn lasts until it ends, makes progress,
// or starts to wait for something else. Progress clears its count.
const (
	probationSlots = 16
	maxCrashes     = 6
)

// beginProbation waits until a suspect may run. It returns an error for a run that is given up.
func (w *worker) beginProbation() error {
	var slots int64
	switch {
	case w.crashes < store.SuspectCrashes:
		return nil
	case w.crashes >= maxCrashes:
		w.e.opts.Log.Error("a run is given up, because the gateway keeps dying while it works on it", "run", w.runID, "crashes", w.crashes)
		return run.Errorf(run.CodeCrashLoop, "the run was given up, because the gateway died %d times while working on it, last %s: "+
			"look for the cause in the gateway's log and the system's, such as a lack of memory", w.crashes, w.lastActivity(w.ctx))
	case w.crashes == store.SuspectCrashes:
		slots = 1
	default:
		slots = probationSlots
	}
	if err := w.e.probation.Acquire(w.ctx, slots); err != nil {
		return err
	}
	w.endProbation = sync.OnceFunc(func() { w.e.probation.Release(slots) })
	w.mu.Lock()
	defer w.mu.Unlock()
	w.idle = false
	return w.record(w.ctx, store.Progress{})
}

// showsProgress reports whether a step has the result of work that the gateway has survived. A model's
// turn does not count, because the tool call that it asks for may be what kills the gateway.
func showsProgress(step run.Step) bool {
	return slices.ContainsFunc(step.Events, func(e run.Event) bool {
		var tool run.ToolStep
		if e.Stream == run.StreamTool && json.Unmarshal(e.Data, &tool) == nil {
			return tool.Phase == run.PhaseResult && !tool.IsError
		}
		return e.Stream == run.StreamJob || e.Stream == run.StreamReport
	})
}

// lastActivity says what a run was doing at the last crash, as far as its events tell.
func (w *worker) lastActivity(ctx context.Context) string {
	events, _ := w.e.store.LastEvents(ctx, w.claim, 4*maxCrashes)
	for _, e := range slices.Backward(events) {
		var tool run.ToolStep
		if e.Stream != run.StreamTool || json.Unmarshal(e.Data, &tool) != nil {
			continue
		}
		if tool.Phase == run.PhaseStart {
			return "during a call of the tool " + run.OneLine(tool.Name, 100)
		}
		break
	}
	return "outside any tool call, such as during a model call"
}
