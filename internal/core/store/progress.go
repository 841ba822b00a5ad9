package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"reins/internal/core/credit"
	"reins/internal/core/run"
)

// Progress is a step, with the run's state, usage and working time after it.
type Progress struct {
	run.Step
	State  run.State
	Usage  run.Usage
	Worked time.Duration
	// Charges are stored first, so that Reserve sees them.
	Charges []Charge
	Reserve *ReservationRequest
}

// Record stores a claimed run's progress, and returns its events with their numbers. After a
// failure, the next call must pass the same step: if that step was stored after all, Record adds
// nothing and returns its events again.
func (s *Store) Record(ctx context.Context, c *Claim, p Progress) ([]run.Event, error) {
	var cancelled bool
	events, err := writeValue(ctx, s, func(tx *tx) (_ []run.Event, err error) {
		var step int64
		step, cancelled, err = tx.stepOf(c)
		if err != nil {
			return nil, err
		} else if step > c.step {
			return tx.lastEvents(c.n, len(p.Events))
		}
		var checkpoint any
		if p.Checkpoint != nil {
			checkpoint = encode(p.Checkpoint)
		}
		err = tx.exec(`UPDATE queue SET step = step + 1, worked_ms = ?, checkpoint = coalesce(?, checkpoint) WHERE run = ?`,
			p.Worked.Milliseconds(), checkpoint, c.n)
		if err == nil && (p.State != c.Run.State || p.Usage != c.Run.Usage) {
			err = tx.exec(`UPDATE runs SET state = ?, usage = ? WHERE n = ?`, p.State, encode(p.Usage), c.n)
		}
		if err == nil {
			err = tx.charge(p.Charges)
		}
		if err == nil {
			err = tx.chargeRemote(c.Run, p.RemoteUsage)
		}
		if err == nil && p.Reserve != nil {
			err = tx.reserve(c.n, c.Run.Payer(), p.Usage, *p.Reserve)
		}
		if err != nil {
			return nil, err
		}
		return tx.addStep(c.n, c.Run, p.Step)
	})
	if err == nil {
		c.step++
		c.Run.State = p.State
		c.Run.Usage = p.Usage
		c.Cancelled = cancelled
		if p.Checkpoint != nil {
			c.Checkpoint = p.Checkpoint
		}
	}
	return events, err
}

// stepOf returns how many steps a run has stored, and whether it has been cancelled. It returns
// ErrStale if the claim was lost.
func (t *tx) stepOf(c *Claim) (step int64, cancelled bool, err error) {
	now, err := one(t, func(c *Claim) []any { return []any{&c.step, &c.Cancelled} }, `SELECT step, cancelled FROM queue WHERE run = ? AND claim = ?`, c.n, c.number)
	if errors.Is(err, ErrNotFound) {
		err = ErrStale
	}
	return now.step, now.Cancelled, err
}

// Ending is a run in its final state, with its last step.
type Ending struct {
	Run run.Run
	run.Step
	Charges []Charge
	// Reply, if set, is the reply for the outbox.
	Reply *run.OutboxMessage
}

// ErrCancelled is the error of a cancelled run. Finish returns it instead of storing such a run as
// failed, because the cancel may have caused the failure before the worker learned of it.
var ErrCancelled error = &run.Error{Code: run.CodeCancelled, Message: "the run was cancelled"}

// Finish ends a claimed run. The Ending that it returns has the stored events,
// the last of which is the lifecycle's end.
func (s *Store) Finish(ctx context.Context, c *Claim, e Ending) (Ending, error) {
	return writeValue(ctx, s, func(tx *tx) (Ending, error) {
		if _, cancelled, err := tx.stepOf(c); err != nil {
			return Ending{}, err
		} else if cancelled && e.Run.State == run.Failed {
			return Ending{}, ErrCancelled
		}
		if err := tx.charge(e.Charges); err != nil {
			return Ending{}, err
		}
		ending := e
		var err error
		ending.Run.Usage, err = tx.chargeReservations(c.n, e.Run, "")
		if err != nil {
			return Ending{}, err
		}
		if err := tx.withdrawApprovals(e.Run.ID); err != nil {
			return Ending{}, err
		}
		return tx.end(c.n, ending)
	})
}

// Cancel asks for a run to end. A run that has not started ends at once, in the state that conclude
// gives it. A started run is only marked, which survives a crash, and its worker must stop it. The
// Ending has events only if this call ended the run.
func (s *Store) Cancel(ctx context.Context, id string, conclude func(run.Run) run.Run) (Ending, error) {
	return writeValue(ctx, s, func(tx *tx) (Ending, error) {
		row, err := one(tx, scanRun, selectRuns+` WHERE id = ?`, id)
		if err != nil || row.State.Ended() {
			return Ending{Run: row.Run}, err
		}
		// A run that has started is left to a worker, which closes its transcript.
		if !row.StartedAt.IsZero() {
			tx.publish(ChangedCancel, id)
			return Ending{Run: row.Run}, tx.exec(`UPDATE queue SET cancelled = 1 WHERE run = ?`, row.n)
		}
		return tx.end(row.n, Ending{Run: conclude(row.Run)})
	})
}

// Cancelled returns the ids of the runs that have been asked to end, and have not.
func (s *Store) Cancelled(ctx context.Context) ([]string, error) {
	return all(s.reader(ctx), scalar[string], `SELECT id FROM queue JOIN runs ON n = run WHERE cancelled = 1`)
}

func (t *tx) cancelSubtasks(parent string) error {
	ids, err := all(t, scalar[string], `UPDATE queue SET cancelled = 1 WHERE parent = ? RETURNING (SELECT id FROM runs WHERE n = run)`, parent)
	for _, id := range ids {
		t.publish(ChangedCancel, id)
	}
	return err
}

func (t *tx) end(n int64, e Ending) (Ending, error) {
	if s := e.Run.Score; s != nil {
		score, event, err := t.score(e.Run, func(state credit.State) credit.State { return state.Add(s.Class, s.Quality) })
		if err != nil {
			return Ending{}, err
		}
		e.Run.Score = score
		e.Events = append(slices.Clip(e.Events), event)
	}
	r := e.Run
	last := run.NewEvent(run.StreamLifecycle, run.Lifecycle{Phase: run.PhaseEnd, State: r.State, Error: r.Error})
	e.Run.EndedAt = last.Time
	e.Events = append(slices.Clip(e.Events), last)

	err := t.exec(`UPDATE runs SET state = ?, ended_at = ?, usage = ?, outcome = ? WHERE n = ?`,
		r.State, last.Time, encode(r.Usage), encode(r.Outcome), n)
	if err != nil {
		return Ending{}, err
	}
	e.Events, err = t.addStep(n, r, e.Step)
	if err != nil {
		return Ending{}, err
	}
	if err := t.addToTotals(e.Run, e.Messages); err != nil {
		return Ending{}, err
	}
	if e.Reply != nil {
		if err := t.addOutboxMessage(*e.Reply); err != nil {
			return Ending{}, err
		}
	}
	runner, err := one(t, scalar[string], `DELETE FROM queue WHERE run = ? RETURNING runner`, n)
	if err == nil && runner != "" {
		err = t.exec(`DELETE FROM reports_in WHERE run = ?`, n)
	}
	if err == nil && r.State != run.Succeeded { // a run that succeeded has waited for its subtasks
		err = t.cancelSubtasks(r.ID)
	}
	if err != nil {
		return Ending{}, err
	}
	next, err := t.execAffected(`UPDATE queue SET status = 'ready'
		WHERE status = 'blocked' AND run = (SELECT min(run) FROM queue WHERE session_key = ?)`, r.SessionKey)
	if next || t.node != 0 { // another node's run may have waited for this agent
		t.madeReady()
	}
	return e, err
}

// addStep stores a step's files, messages, audit entries and events, and returns the events
// numbered.
func (t *tx) addStep(n int64, r run.Run, step run.Step) ([]run.Event, error) {
	if err := t.addFiles(r.SessionID, step.Files); err != nil {
		return nil, err
	}
	if err := t.addMessages(r, step.Messages); err != nil {
		return nil, err
	}
	for _, entry := range step.Audit {
		entry.RunID, entry.Agent = r.ID, r.Agent
		if err := t.audit(entry); err != nil {
			return nil, err
		}
	}
	events, err := t.addEvents(n, step.Events)
	if len(events) > 0 && t.node != 0 {
		t.publishToOthers(ChangedEvents, EventRange{RunID: r.ID, After: events[0].Seq - 1, Through: events[len(events)-1].Seq}.String())
	}
	return events, err
}
