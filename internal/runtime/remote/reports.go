package remote

import (
	"context"
	"encoding/json"
	"slices"

	"reins/internal/core/run"
	"reins/internal/core/store"
	"reins/internal/wire/link"
)

// maxOpenApprovals bounds the questions that one run may have waiting.
const maxOpenApprovals = 64

// applyStoredReports applies the reports that are stored.
func (w *worker) applyStoredReports(ctx, approvalCtx context.Context) error {
	for w.result == nil {
		var reports []store.Report
		err := w.task.Persist(ctx, func() (err error) {
			reports, err = w.fleet.Store.ReportsOf(ctx, w.task.Run.ID, w.state.After)
			return err
		})
		if err != nil || len(reports) == 0 {
			return err
		}
		for _, r := range reports {
			if w.result != nil {
				break
			}
			if err := w.apply(ctx, approvalCtx, r); err != nil {
				return err
			}
		}
	}
	return nil
}

// decodePayload reads what link.Rebuild has made.
func decodePayload[T any](data json.RawMessage) (v T) {
	_ = json.Unmarshal(data, &v)
	return v
}

// apply stores what a report adds to the run, together with its number.
func (w *worker) apply(ctx, approvalCtx context.Context, r store.Report) error {
	f, step, before, then := decodePayload[link.Frame](r.Body), run.Step{}, w.state, func() {}
	w.state.After = r.Seq
	if w.state.Accepted == 0 {
		w.state.Accepted = r.Seq
	}
	switch f.Type {
	case link.TypeProgress:
		step.Events = []run.Event{run.NewEvent(run.StreamJob, f.Payload)}
	case link.TypeAudit:
		step.Audit = []run.AuditEntry{decodePayload[run.AuditEntry](f.Payload)}
		step.Audit[0].Actor = "runner " + w.state.Runner
	case link.TypeUsage:
		step.Spent = []run.Spent{decodePayload[run.Spent](f.Payload)}
	case link.TypeQuestion:
		if q := decodePayload[link.Question](f.Payload); len(w.state.Open) < maxOpenApprovals && !slices.ContainsFunc(w.state.Open, func(open link.Question) bool { return open.ID == q.ID }) {
			w.state.Open, then = append(slices.Clip(w.state.Open), q), func() { w.requestApproval(approvalCtx, q) }
		}
	case link.TypeSettled:
		id := decodePayload[link.Settled](f.Payload).ID
		w.state.Open, then = slices.DeleteFunc(slices.Clone(w.state.Open), func(q link.Question) bool { return q.ID == id }), func() { w.withdraw(id) }
	case link.TypeEvent:
		if err := w.relayEvent(ctx, decodePayload[link.Event](f.Payload), &step); err != nil {
			w.state = before
			return err
		}
	case link.TypeResult:
		// It is applied again after a restart, when nothing more is owed.
		result := decodePayload[link.Result](f.Payload)
		w.state, then = before, func() { w.result = &result }
		if owed := result.Usage.Beyond(w.spent); owed != (run.Usage{}) {
			step.Spent = []run.Spent{{Model: result.Model, Usage: owed}}
		} else {
			then()
			return nil
		}
	}
	if err := w.record(ctx, step); err != nil {
		w.state = before
		return err
	}
	for _, s := range step.Spent {
		w.spent = w.spent.Add(s.Usage)
	}
	then()
	return nil
}

// relayEvent makes one of the runner's events the run's own.
func (w *worker) relayEvent(ctx context.Context, e link.Event, step *run.Step) error {
	text := decodePayload[run.Text](e.Data)
	if ends := e.Stream == run.StreamTool || text.Start; ends && w.text != "" {
		m := run.TextMessage(run.RoleAssistant, w.text)
		m.Stop = run.StopEnd
		if err := w.task.Record(ctx, run.Step{Messages: []run.Message{m}}); err != nil {
			return err
		}
		w.text = ""
	}
	if e.Stream != run.StreamAssistant {
		step.Events = []run.Event{run.NewEvent(e.Stream, e.Data)}
		if step.EndsMessage() {
			w.text = ""
		}
	} else if len(w.text) < link.MaxTextBytes {
		w.text += text.Delta
		w.task.Say(text.Delta)
	}
	return nil
}
