package rest

import (
	"encoding/json"
	"slices"
	"time"

	"reins/client"
	"reins/internal/core/credit"
	"reins/internal/core/run"
)

// maxTaskEvents is above what a webhook agent can cause. A longer run of another
// runtime shows the start of its log.
const maxTaskEvents = 2000

// history is a run with what is needed to show it as a task.
type history struct {
	run.Run
	agent    run.Agent
	events   []run.Event
	callback *run.Callback
}

// each calls visit with the data of each event of a stream.
func each[T any](h history, stream run.Stream, visit func(T, time.Time)) {
	for _, e := range h.events {
		var data T
		if e.Stream == stream && json.Unmarshal(e.Data, &data) == nil {
			visit(data, e.Time.UTC())
		}
	}
}

// deliveredAt is when the agent got the task, or zero.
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
		t.Output, t.Late = &h.callback.Output, h.callback.Late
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
			t.Attempts = append(t.Attempts, client.TaskAttempt{Attempt: d.Attempt, Delivered: d.Delivered, Status: d.Status, Millis: d.Millis, Error: d.Error, At: at})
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

// detail has the fields of the events that the gateway writes.
type detail struct {
	Task    string       `json:"task,omitempty"`
	Output  string       `json:"output,omitempty"`
	Error   string       `json:"error,omitempty"`
	Tool    string       `json:"tool,omitempty"`
	Preview string       `json:"result_preview,omitempty"`
	By      run.Verifier `json:"by,omitempty"`
}

// log is the task's events, oldest first. Once a delivered task has ended, it
// starts with one TASK_STARTED and has one ending that matches the status: the
// gateway supplies what the agent left out, and hides what contradicts it.
func (h history) log() []client.TaskEvent {
	line := func(source string, r run.Report, at time.Time) client.TaskEvent {
		return client.TaskEvent{
			TaskID: h.ID, Source: source, Type: r.Type, Success: r.Success, Seconds: r.Seconds, Tokens: r.Tokens, Quality: r.Quality, Detail: r.Detail, CreatedAt: at.UTC(),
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
	// take removes the events of a type, and returns the first, or else the gateway's.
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
		// A run is scored a moment before it ends, and the log has them the other way round.
		ended := h.EndedAt
		each(h, run.StreamCredit, func(_ run.Scored, scored time.Time) {
			if scored.Before(ended) {
				ended = scored
			}
		})
		// An agent's word that it is done counts only in its callback.
		last, failed := take(own(run.TaskCompleted, true, detail{Output: run.Clip(h.Output, 1000)}, ended)), detail{}
		if h.Error != nil {
			failed.Error = h.Error.Message
		}
		if otherwise := take(own(run.TaskFailed, false, failed, ended)); h.State != run.Succeeded {
			last = otherwise
		}
		log = slices.Insert(log, 0, first)
		if h.State.Ended() {
			log = append(log, last)
		}
	}
	each(h, run.StreamCredit, func(s run.Scored, at time.Time) {
		// The run was read first, so its events may be ahead of it.
		if h.Score == nil {
			return
		}
		if kind, ok := map[credit.Class]string{credit.Verified: run.VerifiedComplete, credit.FalseClaim: run.VerifiedFailed}[s.Class]; ok {
			log = append(log, own(kind, s.Class == credit.Verified, detail{By: s.By}, at))
		}
		s.By = ""
		log = append(log, own(run.RunScored, true, s, at))
	})
	for i := range log {
		log[i].Order = i + 1
	}
	return log
}
