package remote

import (
	"context"
	"encoding/json"
	"slices"

	"reins/internal/core/run"
	"reins/internal/core/store"
	"reins/internal/wire/link"
)

// maxOpen bounds the questions that one run may have waiting.
const maxOpen = 64

// catchUp applies the reports that are stored.
func (w *worker) catchUp(ctx, asks context.Context) error {
	for w.result == nil {
		var reports []store.Report
		err := w.task.Persist(ctx, func() (err error) {
			reports, err = w.fleet.Store.ReportsOf(ctx, w.task.Run.ID, w.at.After)
			return err
		})
		if err != nil || len(reports) == 0 {
			return err
		}
		for _, r := range reports {
			if w.result != nil {
				break
			}
			if err := w.apply(ctx, asks, r); err != nil {
				return err
			}
		}
	}
	return nil
}

// payload reads what link.Rebuild has made.
func payload[T any](data json.RawMessage) (v T) {
	_ = json.Unmarshal(data, &v)
	return v
}

// apply stores what a report adds to the run, together with its number.
func (w *worker) apply(ctx, asks context.Context, r store.Report) error {
	f, step, before, then := payload[link.Frame](r.Body), run.Step{}, w.at, func() {}
	w.at.After = r.Seq
	if w.at.Accepted == 0 {
		w.at.Accepted = r.Seq
	}
	switch f.Type {
	case link.TypeProgress:
		step.Events = []run.Event{run.NewEvent(run.StreamJob, f.Payload)}
	case link.TypeAudit:
		step.Audit = []run.AuditEntry{payload[run.AuditEntry](f.Payload)}
		step.Audit[0].Actor = "runner " + w.at.Runner
	case link.TypeUsage:
		step.Spent = []run.Spent{payload[run.Spent](f.Payload)}
	case link.TypeQuestion:
		if q := payload[link.Question](f.Payload); len(w.at.Open) < maxOpen && !slices.ContainsFunc(w.at.Open, func(open link.Question) bool { return open.ID == q.ID }) {
			w.at.Open, then = append(slices.Clip(w.at.Open), q), func() { w.ask(asks, q) }
		}
	case link.TypeSettled:
		id := payload[link.Settled](f.Payload).ID
		w.at.Open, then = slices.DeleteFunc(slices.Clone(w.at.Open), func(q link.Question) bool { return q.ID == id }), func() { w.withdraw(id) }
	case link.TypeEvent:
		if err := w.relay(ctx, payload[link.Event](f.Payload), &step); err != nil {
			w.at = before
			return err
		}
	case link.TypeResult:
		// It is applied again after a restart, when nothing more is owed.
		result := payload[link.Result](f.Payload)
		w.at, then = before, func() { w.result = &result }
		if owed := result.Usage.Beyond(w.spent); owed != (run.Usage{}) {
			step.Spent = []run.Spent{{Model: result.Model, Usage: owed}}
		} else {
			then()
			return nil
		}
	}
	if err := w.record(ctx, step); err != nil {
		w.at = before
		return err
	}
	for _, s := range step.Spent {
		w.spent = w.spent.Add(s.Usage)
	}
	then()
	return nil
}

// relay makes one of the runner's events the run's own.
func (w *worker) relay(ctx context.Context, e link.Event, step *run.Step) error {
	text := payload[run.Text](e.Data)
	if ends := e.Stream == run.StreamTool || text.Start; ends && w.said != "" {
		m := run.TextMessage(run.RoleAssistant, w.said)
		m.Stop = run.StopEnd
		if err := w.task.Record(ctx, run.Step{Messages: []run.Message{m}}); err != nil {
			return err
		}
		w.said = ""
	}
	if e.Stream != run.StreamAssistant {
		step.Events = []run.Event{run.NewEvent(e.Stream, e.Data)}
		if step.EndsMessage() {
			w.said = ""
		}
	} else if len(w.said) < link.MaxTextBytes {
		w.said += text.Delta
		w.task.Say(text.Delta)
	}
	return nil
}
