package engine

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"reins/internal/base/wake"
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
//   - after more, it also waits a second longer each time. If something else is killing the gateway
//     as it starts, that then happens before the suspect's turn;
//   - after maxCrashes, the run fails.
//
// A suspect is not blamed while it waits for its turn. Its turn lasts until it ends, makes progress,
// or starts to wait for something else. Progress clears its count. So does a crash while it waits for
// something else, which shows that the crashes have another cause.
const (
	probationSlots = 16
	maxCrashes     = 8
	// retryWindow is how long nothing counts as progress after a crash has interrupted a tool call. A
	// model will often look around, and then make the fatal call again.
	retryWindow = time.Minute
)

// beginProbation waits until a suspect may start. It returns an error for a run that is given up.
func (w *worker) beginProbation() error {
	if w.crashes < store.SuspectCrashes {
		return nil
	}
	if w.crashes >= maxCrashes {
		w.e.opts.Log.Error("a run is given up, because the gateway keeps dying while it works on it", "run", w.runID, "crashes", w.crashes)
		return run.Errorf(run.CodeCrashLoop, "the run was given up, because the gateway died %d times while working on it, last %s: "+
			"look for the cause in the gateway's log and the system's, such as a lack of memory", w.crashes, w.lastActivity(w.ctx))
	}
	delay := time.Duration(w.crashes-store.SuspectCrashes-1) * time.Second
	if err := wake.Sleep(w.ctx, max(0, delay), nil); err != nil {
		return err
	}
	if err := w.awaitProbation(); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.idle = false
	return w.record(w.ctx, store.Progress{})
}

// awaitProbation waits for a suspect's turn. The worker must already have its ordinary slot, because
// the suspects that wait for it to finish keep theirs.
func (w *worker) awaitProbation() error {
	w.mu.Lock()
	crashes := w.crashes
	w.mu.Unlock()
	slots := int64(probationSlots)
	switch {
	case crashes < store.SuspectCrashes:
		return nil
	case crashes == store.SuspectCrashes:
		slots = 1
	}
	if w.e.probation.Acquire(w.ctx, slots) != nil {
		return context.Cause(w.ctx)
	}
	w.probationHeld.Add(slots)
	return nil
}

// endProbation lets the next suspect run, if this run had its turn.
func (w *worker) endProbation() {
	if held := w.probationHeld.Swap(0); held > 0 {
		w.e.probation.Release(held)
	}
}

// showsProgress reports whether a step has the result of work that the gateway has survived. A model's
// turn does not count, because the tool call that it asks for may be what kills the gateway. The
// caller holds w.mu.
func (w *worker) showsProgress(step run.Step) bool {
	if step.Interrupted {
		w.interruptedAt = time.Now()
	}
	return time.Since(w.interruptedAt) > retryWindow && slices.ContainsFunc(step.Events, func(e run.Event) bool {
		var tool run.ToolStep
		if e.Stream == run.StreamTool && json.Unmarshal(e.Data, &tool) == nil {
			return tool.Phase == run.PhaseResult
		}
		return e.Stream == run.StreamJob || e.Stream == run.StreamReport || e.Stream == run.StreamDispatch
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
