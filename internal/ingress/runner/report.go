package runner

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/tidwall/gjson"

	"reins/internal/core/engine"
	"reins/internal/core/run"
	"reins/internal/core/store"
	"reins/internal/wire/bridgeapi"
	"reins/internal/wire/jobframe"
	"reins/internal/wire/link"
)

// This file is all that decides what leaves the runner.

// A runner's ledger has these streams too, so that every report is made of an event.
const (
	streamAudit run.Stream = "audit" // run.AuditEntry
	streamUsage run.Stream = "usage" // run.Spent
)

func (r *Runner) sharesAll() bool { return r.opts.Info.Share == string(link.ShareFull) }

// stripContent takes the content out of a report, unless all is shared. That is done
// as it is stored and again as it is sent, since share may have changed between.
func (r *Runner) stripContent(f link.Frame) link.Frame {
	var q link.Question
	var result link.Result
	switch {
	case r.sharesAll():
	case f.Type == link.TypeEvent:
		f.Payload = nil // its number must still be used up
	case f.Type == link.TypeQuestion && json.Unmarshal(f.Payload, &q) == nil:
		q.Summary = ""
		f.Payload = run.JSON(q)
	case f.Type == link.TypeResult && json.Unmarshal(f.Payload, &result) == nil && result.Shared:
		result.Shared, result.Output, result.Message = false, "", ""
		f.Payload = run.JSON(result)
	}
	return f
}

// report puts frames in the outbox, rebuilt, unless the run has been reported that far.
func (r *Runner) report(ctx context.Context, cursor store.Reporting, frames ...link.Frame) error {
	var bodies []json.RawMessage
	for _, f := range frames {
		var ok bool
		f.Payload, ok = link.Rebuild(f.Type, f.Payload)
		if ok {
			bodies = append(bodies, run.JSON(r.stripContent(f)))
		}
	}
	defer r.wake()
	return r.Engine.Persist(ctx, func() error { return r.Store.AddReports(ctx, cursor, bodies...) })
}

// follow reports a run's events from some point to its end.
func (r *Runner) follow(cursor store.Reporting) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.followed[cursor.RunID] {
		return
	}
	r.followed[cursor.RunID] = true
	r.reporting.Go(func() {
		ctx, err := r.ctx, engine.ErrSlow
		for errors.Is(err, engine.ErrSlow) {
			err = r.Engine.Persist(ctx, func() error {
				return r.Engine.Follow(ctx, cursor.RunID, cursor.Event, func(e run.Event) error { return r.reportEvent(ctx, &cursor, e) })
			})
		}
		if run.CodeOf(err) == run.CodeNotFound { // retention has taken it, long after the gateway gave up
			err = r.report(ctx, store.Reporting{RunID: cursor.RunID, Event: cursor.Event + 1, Done: true})
		}
		if err != nil && ctx.Err() == nil && !errors.Is(err, run.ErrStopping) {
			r.opts.Log.Error("a run could not be reported", "run", cursor.RunID, "err", err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.followed, cursor.RunID)
	})
}

func (r *Runner) reportEvent(ctx context.Context, cursor *store.Reporting, e run.Event) error {
	if e.Seq == 0 { // live text, which a stored event will repeat
		return nil
	}
	kind, payload, err := r.translate(ctx, cursor.RunID, e)
	if err == nil && kind != "" {
		var about run.Run
		about, err = r.Engine.Get(ctx, cursor.RunID)
		if err == nil {
			err = r.report(ctx, store.Reporting{RunID: cursor.RunID, Event: e.Seq, Done: kind == link.TypeResult}, link.About(about, kind, payload))
		}
	}
	if err == nil {
		cursor.Event = e.Seq
	}
	return err
}

// translate returns the report that an event makes, if any.
func (r *Runner) translate(ctx context.Context, runID string, e run.Event) (link.Type, any, error) {
	data := gjson.ParseBytes(e.Data)
	switch e.Stream {
	case run.StreamJob:
		return link.TypeProgress, e.Data, nil
	case streamAudit:
		return link.TypeAudit, e.Data, nil
	case streamUsage:
		return link.TypeUsage, e.Data, nil
	case run.StreamApproval:
		a, err := r.Approvals.Get(ctx, data.Get("id").Str)
		if data.Get("state").Str != string(run.Pending) {
			return link.TypeSettled, link.Settled{ID: a.ID}, err
		}
		return link.TypeQuestion, link.Question{ID: a.ID, Claim: bridgeapi.Claim{Action: a.Action, Tool: a.Tool, Hash: a.Hash}, Summary: a.Summary}, err
	case run.StreamAssistant, run.StreamTool, run.StreamNotice:
		if r.sharesAll() {
			return link.TypeEvent, link.Event{Stream: e.Stream, Data: e.Data}, nil
		}
	case run.StreamLifecycle:
		if data.Get("phase").Str == string(run.PhaseEnd) {
			ended, err := r.Engine.Get(ctx, runID)
			return link.TypeResult, resultOf(ended), err
		}
	}
	return "", nil, nil
}

func resultOf(ended run.Run) link.Result {
	result := link.Result{State: ended.State, Spent: run.Spent{Model: ended.Model, Usage: ended.Usage}, Shared: true, Output: ended.Output}
	if ended.Options.Compact != nil && ended.Result != nil {
		_ = json.Unmarshal(ended.Result, &result.Compacted) // the runtime's own
	} else if ended.Result != nil {
		result.Job = new(jobframe.Result)
		_ = json.Unmarshal(ended.Result, result.Job) // what is no job's result is then dropped
	}
	if ended.Score != nil {
		result.Grade = &ended.Score.Grade
	}
	if ended.Error != nil {
		result.ErrorCode, result.Message = ended.Error.Code, ended.Error.Message
	}
	return result
}
