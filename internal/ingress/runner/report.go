package runner

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/tidwall/gjson"

	"reins/internal/base/panics"
	"reins/internal/base/wake"
	"reins/internal/core/engine"
	"reins/internal/core/run"
	"reins/internal/core/store"
	"reins/internal/wire/bridgeapi"
	"reins/internal/wire/jobframe"
	"reins/internal/wire/link"
)

// The code in this file alone decides which of a run's data leaves the runner.

// A runner stores audit entries and usage as events too, so that every report can be derived from a
// stored event.
const (
	streamAudit run.Stream = "audit" // run.AuditEntry
	streamUsage run.Stream = "usage" // run.RemoteUsage
)

func (r *Runner) sharesAll() bool { return r.opts.Info.Share == string(link.ShareFull) }

// stripContent removes content from a report unless share is full. It is applied when a report is
// stored and again when it is sent, because share may change in between.
func (r *Runner) stripContent(f link.Frame) link.Frame {
	var q link.Question
	var result link.Result
	switch {
	case r.sharesAll():
	case f.Type == link.TypeEvent:
		f.Payload = nil // the frame is still sent, because sequence numbers must have no gaps
	case f.Type == link.TypeQuestion && json.Unmarshal(f.Payload, &q) == nil:
		q.Summary = ""
		f.Payload = run.JSON(q)
	case f.Type == link.TypeResult && json.Unmarshal(f.Payload, &result) == nil && result.Shared:
		result.Shared = false
		result.Output, result.Message = "", ""
		f.Payload = run.JSON(result)
	}
	return f
}

// report validates frames and adds them to the outbox, unless the run has already been reported up
// to cursor.
func (r *Runner) report(ctx context.Context, cursor store.ReportCursor, frames ...link.Frame) error {
	var bodies []json.RawMessage
	for _, f := range frames {
		var ok bool
		f.Payload, ok = link.Sanitize(f.Type, f.Payload)
		if ok {
			bodies = append(bodies, run.JSON(r.stripContent(f)))
		}
	}
	defer wake.Signal(r.outboxChanged)
	return r.Engine.RetryStorage(ctx, func() error { return r.Store.AddReports(ctx, cursor, bodies...) })
}

// follow reports a run's events in the background, from cursor until the run ends.
func (r *Runner) follow(cursor store.ReportCursor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.followed[cursor.RunID] {
		return
	}
	r.followed[cursor.RunID] = true
	r.reporting.Go(func() {
		ctx := r.ctx
		err := panics.Catch(func() error { return r.reportEvents(ctx, &cursor) })
		if errors.Is(err, panics.ErrCaught) {
			err = r.reportFailure(ctx, cursor, err)
		}
		if run.CodeOf(err) == run.CodeNotFound { // retention deleted the run, long after the gateway gave up on it
			err = r.report(ctx, store.ReportCursor{RunID: cursor.RunID, Event: cursor.Event + 1, Done: true})
		}
		if err != nil && ctx.Err() == nil && !errors.Is(err, run.ErrStopping) {
			r.opts.Log.Error("a run could not be reported", "run", cursor.RunID, "err", err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.followed, cursor.RunID)
	})
}

// reportEvents reports a run's events, and advances cursor, until the run ends.
func (r *Runner) reportEvents(ctx context.Context, cursor *store.ReportCursor) error {
	err := engine.ErrSlow
	for errors.Is(err, engine.ErrSlow) {
		err = r.Engine.RetryStorage(ctx, func() error {
			return r.Engine.Follow(ctx, cursor.RunID, cursor.Event, func(e run.Event) error { return r.reportEvent(ctx, cursor, e) })
		})
	}
	return err
}

// reportFailure stops a run whose events cannot be reported, and reports it as failed, so that the
// gateway does not wait for it.
func (r *Runner) reportFailure(ctx context.Context, cursor store.ReportCursor, cause error) error {
	_, _ = r.Engine.Cancel(ctx, cursor.RunID) // it may have ended already
	failed, err := r.Engine.Get(ctx, cursor.RunID)
	if err != nil {
		return err
	}
	failed = run.Run{ID: failed.ID, Agent: failed.Agent, State: run.Failed, Usage: failed.Usage}
	failed.Error = run.PublicError(cause)
	last := store.ReportCursor{RunID: cursor.RunID, Event: cursor.Event + 1, Done: true}
	return r.report(ctx, last, link.NewForRun(failed, link.TypeResult, resultOf(failed)))
}

func (r *Runner) reportEvent(ctx context.Context, cursor *store.ReportCursor, e run.Event) error {
	if e.Seq == 0 { // live text, which a stored event will repeat
		return nil
	}
	kind, payload, err := r.translate(ctx, cursor.RunID, e)
	if err != nil {
		return err
	}
	if kind != "" {
		current, err := r.Engine.Get(ctx, cursor.RunID)
		if err != nil {
			return err
		}
		next := store.ReportCursor{RunID: cursor.RunID, Event: e.Seq, Done: kind == link.TypeResult}
		if err := r.report(ctx, next, link.NewForRun(current, kind, payload)); err != nil {
			return err
		}
	}
	cursor.Event = e.Seq
	return nil
}

// translate returns the type and payload of the report for an event. The type is empty if the event
// is not reported.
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
		claim := bridgeapi.Claim{Action: a.Action, Tool: a.Tool, Hash: a.Hash}
		return link.TypeQuestion, link.Question{ID: a.ID, Claim: claim, Summary: a.Summary}, err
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
	result := link.Result{State: ended.State, RemoteUsage: run.RemoteUsage{Model: ended.Model, Usage: ended.Usage}, Shared: true, Output: ended.Output}
	if ended.Options.Compact != nil && ended.Result != nil {
		_ = json.Unmarshal(ended.Result, &result.Compacted) // Reins wrote this JSON
	} else if ended.Result != nil {
		result.Job = new(jobframe.Result)
		_ = json.Unmarshal(ended.Result, result.Job) // link.Sanitize drops it if it is not a job's result
	}
	if ended.Score != nil {
		result.Grade = &ended.Score.Grade
	}
	if ended.Error != nil {
		result.ErrorCode, result.Message = ended.Error.Code, ended.Error.Message
	}
	return result
}
