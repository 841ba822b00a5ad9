package rest

import (
	"encoding/json"
	"slices"
	"time"

	"reins/client"
	"reins/internal/core/credit"
	"reins/internal/core/run"
)

// maxTaskEvents bounds the events read for one task. A webhook agent cannot produce this many. For
// a longer run of another runtime, the task shows only the start of the log.
const maxTaskEvents = 2000

// taskRecord is a run, with everything else that is needed to present it as a task.
type history struct {
	run.Run
	agent    run.Agent
	events   []run.Event
	callback *run.Callback
}

// forEachEvent calls visit with the decoded data and the time of each event in one stream.
func each[T any](h history, stream run.Stream, visit func(T, time.Time)) {
	for _, e := range h.events {
		var data T
		if e.Stream == stream && json.Unmarshal(e.Data, &data) == nil {
			visit(data, e.Time.UTC())
		}
	}
}

// deliveredAt returns when the agent received the task, or zero if it has not.
func (h history) deliveredAt() (at time.Time) {
	hosted := h.agent.Capabilities.Callback
	each(h, run.StreamDispatch, func(d run.Dispatch, t time.Time) {
		hosted = true
		if d.Delivered && (at.IsZero() || t.Before(at)) {
			at = t
		}
	})
	if !hosted {
		return h.StartedAt
	}
	return at
}

func (h history) status() string {
	switch {
	case h.State == run.Succeeded:
		return "completed"
	case h.State.Ended():
		return "failed"
	case h.callback != nil:
		return "processing"
	case h.agent.Capabilities.Polls && h.deliveredAt().IsZero():
		return "queued"
	}
	return "running"
}

func (h history) task() client.Task {
	t := client.Task{ID: h.ID, Status: h.status(), Result: h.result(), Events: h.log(), Attempts: []client.TaskAttempt{}}
	t.Credit, t.Verdict = scoreView(h.Score)
	if h.callback != nil {
		t.Output = &h.callback.Output
		t.Late = h.callback.Late
	} else if t.Result != nil {
		t.Output = &h.Output
	}
	if h.State == run.Cancelled {
		t.Error = new(string(run.CodeCancelled))
	} else if h.Error != nil {
		t.Error = &h.Error.Message
	}
	each(h, run.StreamDispatch, func(d run.Dispatch, at time.Time) {
		if d.Attempt > 0 {
			t.Attempts = append(t.Attempts, client.TaskAttempt{
				Attempt: d.Attempt, Delivered: d.Delivered, Status: d.Status, Millis: d.Millis, Error: d.Error, At: at,
			})
		}
	})
	each(h, run.StreamNotice, func(n run.Notice, _ time.Time) {
		if n.Kind == run.NoticeWarning {
			t.Hint = n.Message
		}
	})
	return t
}

func (h history) result() *client.TaskResult {
	var claim run.Claim
	switch {
	case h.callback != nil && !h.callback.Late:
		claim = h.callback.Claim
	case h.State.Ended() && !h.agent.Capabilities.Callback && !h.StartedAt.IsZero():
		claim = run.Claim{
			Success: h.Error == nil || h.Error.Code == run.CodeCheckFailed,
			Seconds: h.EndedAt.Sub(h.StartedAt).Seconds(), Tokens: float64(h.Usage.Tokens()),
		}
	default:
		return nil
	}
	result := &client.TaskResult{
		Success: claim.Success, Plan: claim.Plan, QualityScore: claim.Quality, Evaluation: claim.Evaluation,
		Seconds: claim.Seconds, Tokens: claim.Tokens, Artifacts: views(claim.Artifacts, fileView),
	}
	if h.Score != nil && h.Score.Current().By != "" {
		result.Verified = new(h.Score.Current().Class == credit.Verified)
	}
	return result
}

// eventDetail is the detail field of the task events that the gateway writes itself.
type detail struct {
	Task    string       `json:"task,omitempty"`
	Output  string       `json:"output,omitempty"`
	Error   string       `json:"error,omitempty"`
	Tool    string       `json:"tool,omitempty"`
	Preview string       `json:"result_preview,omitempty"`
	By      run.Verifier `json:"by,omitempty"`
}

// log returns the task's events, oldest first. The log of a delivered task that has ended starts
// with one TASK_STARTED and has one final event that matches the status. The gateway adds these if
// the agent did not report them, and drops reports that contradict the status.
func (h history) log() []client.TaskEvent {
	line := func(source string, r run.Report, at time.Time) client.TaskEvent {
		return client.TaskEvent{
			TaskID: h.ID, Source: source, Type: r.Type, Success: r.Success,
			Seconds: r.Seconds, Tokens: r.Tokens, Quality: r.Quality, Detail: r.Detail, CreatedAt: at.UTC(),
		}
	}
	own := func(kind string, success bool, data any, at time.Time) client.TaskEvent {
		return line("gateway", run.Report{Type: kind, Success: success, Detail: run.JSON(data)}, at)
	}
	log := []client.TaskEvent{}
	each(h, run.StreamReport, func(r run.Report, at time.Time) { log = append(log, line("agent", r, at)) })
	each(h, run.StreamTool, func(s run.ToolStep, at time.Time) {
		if s.Phase == run.PhaseResult {
			log = append(log, own(run.ToolExecuted, !s.IsError, detail{Tool: s.Name, Preview: run.Clip(s.Output, 200)}, at))
		}
	})
	// take removes all events of the fallback's type from the log. It returns the first of them, or
	// else the fallback.
	take := func(otherwise client.TaskEvent) client.TaskEvent {
		same := func(e client.TaskEvent) bool { return e.Type == otherwise.Type }
		if i := slices.IndexFunc(log, same); i >= 0 {
			otherwise = log[i]
		}
		log = slices.DeleteFunc(log, same)
		return otherwise
	}
	if at := h.deliveredAt(); !at.IsZero() {
		first := take(own(run.TaskStarted, true, detail{Task: run.Clip(h.Message, 1000)}, at))
		// A run is scored just before it ends, but the log lists the ending first, so the ending
		// takes the earlier time.
		ended := h.EndedAt
		each(h, run.StreamCredit, func(_ run.Scored, scored time.Time) {
			if scored.Before(ended) {
				ended = scored
			}
		})
		// The run's state decides the final event, whatever the agent's progress reports said.
		last := take(own(run.TaskCompleted, true, detail{Output: run.Clip(h.Output, 1000)}, ended))
		var cause detail
		if h.Error != nil {
			cause.Error = h.Error.Message
		}
		failed := take(own(run.TaskFailed, false, cause, ended))
		if h.State != run.Succeeded {
			last = failed
		}
		log = slices.Insert(log, 0, first)
		if h.State.Ended() {
			log = append(log, last)
		}
	}
	each(h, run.StreamCredit, func(s run.Scored, at time.Time) {
		// The run was read before its events, so a credit event may be newer than the run.
		if h.Score == nil {
			return
		}
		switch s.Class {
		case credit.Verified:
			log = append(log, own(run.VerifiedComplete, true, detail{By: s.By}, at))
		case credit.FalseClaim:
			log = append(log, own(run.VerifiedFailed, false, detail{By: s.By}, at))
		}
		s.By = ""
		log = append(log, own(run.RunScored, true, s, at))
	})
	for i := range log {
		log[i].Order = i + 1
	}
	return log
}
