package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"reins/internal/core/credit"
	"reins/internal/core/run"
)

// KeptCredit is how many of an agent's latest entries outlive retention.
const KeptCredit = 100

// CreditEntry is one change to an agent's credit: a run was scored, or a
// verdict moved it to another class.
type CreditEntry struct {
	N     int64
	RunID string
	// Seq is the run's number among the agent's scored runs. Class and Quality are its grade after
	// this change.
	Seq           int64
	Class         credit.Class
	Quality       int
	Before, After credit.State
	CreatedAt     time.Time
}

func creditHistory(q querier, agent string, limit int) ([]CreditEntry, error) {
	return all(q, func(e *CreditEntry) []any {
		return []any{&e.N, &e.RunID, &e.Seq, &e.Class, &e.Quality, jsonColumn{&e.Before, nil}, jsonColumn{&e.After, nil}, millis{&e.CreatedAt}}
	}, `SELECT n, run_id, seq, class, quality, before, after, created_at FROM credit WHERE agent = ? ORDER BY n DESC LIMIT ?`, agent, limit)
}

// CreditHistory returns an agent's latest entries, newest first. The first one's
// After is its state.
func (s *Store) CreditHistory(ctx context.Context, agent string, limit int) ([]CreditEntry, error) {
	return creditHistory(s.reader(ctx), agent, limit)
}

// Score returns an agent's credit score, or 0 if it has no scored run.
func (s *Store) Score(ctx context.Context, agent string) (int, error) {
	latest, err := s.CreditHistory(ctx, agent, 1)
	if len(latest) == 0 {
		return 0, err
	}
	return latest[0].After.Assess().Score, nil
}

// score appends an entry to the agent's credit, with next computing the new state. It returns the
// run's completed Score and its event.
func (t *tx) score(r run.Run, next func(credit.State) credit.State) (*run.Score, run.Event, error) {
	s := *r.Score
	latest, err := creditHistory(t, r.Agent, 1)
	if err != nil {
		return nil, run.Event{}, err
	}
	s.Entry = 1
	s.Before = credit.State{}
	if len(latest) > 0 {
		s.Entry, s.Before = latest[0].N+1, latest[0].After
	}
	s.After = next(s.Before)
	if s.Seq == 0 {
		s.Seq = s.After.Runs()
	}
	event := run.NewEvent(run.StreamCredit, run.ScoreEvent{Seq: s.Seq, Grade: s.Current()})
	return &s, event, t.exec(`INSERT INTO credit (agent, n, run_id, seq, class, quality, before, after, created_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		r.Agent, s.Entry, r.ID, s.Seq, s.Current().Class, s.Quality, encode(s.Before), encode(s.After), event.Time)
}

// SetVerdict replaces the verdict on a run that claimed success. It changes the
// run's class and its agent's credit, and never how the run ended.
func (s *Store) SetVerdict(ctx context.Context, id string, verdict run.Verdict, by string) (run.Run, error) {
	return writeValue(ctx, s, func(tx *tx) (run.Run, error) {
		row, err := one(tx, scanRun, selectRuns+` WHERE id = ?`, id)
		switch {
		case err != nil:
			return row.Run, err
		case row.Score == nil || row.Score.Class == credit.Failure:
			return row.Run, run.Errorf(run.CodeConflict, "only a run that has ended with a claim of success takes a verdict")
		case row.Score.Verdict == verdict:
			return row.Run, nil
		}
		_, err = one(tx, scalar[int], `SELECT 1 FROM credit WHERE agent = ? AND n = ? AND run_id = ?`, row.Agent, row.Score.Entry, id)
		if errors.Is(err, ErrNotFound) {
			return row.Run, run.Errorf(run.CodeConflict, "the run's agent has been deleted, and its credit with it")
		} else if err != nil {
			return row.Run, err
		}
		was := row.Score.Current().Class
		row.Score.Verdict = verdict
		if now := row.Score.Current().Class; now != was {
			var event run.Event
			row.Score, event, err = tx.score(row.Run, func(s credit.State) credit.State { return s.Change(row.Score.Seq, was, now, row.Score.Quality) })
			if err == nil {
				_, err = tx.addEvents(row.n, []run.Event{event})
			}
		}
		if err == nil {
			err = tx.audit(run.AuditEntry{Kind: run.AuditVerdict, Decision: cmp.Or(string(verdict), "cleared"), RunID: id, Agent: row.Agent, Actor: by})
		}
		if err != nil {
			return row.Run, err
		}
		return row.Run, tx.exec(`UPDATE runs SET outcome = ? WHERE n = ?`, encode(row.Outcome), row.n)
	})
}

// pruneCredit deletes an agent's oldest entries whose runs are gone, and always keeps the latest
// KeptCredit. It scans more entries than one batch of pruned runs can have left.
func (t *tx) pruneCredit(agent string) error {
	return t.exec(`DELETE FROM credit WHERE agent = ? AND n IN (SELECT n FROM credit WHERE agent = ? ORDER BY n LIMIT ?)
		AND n <= (SELECT max(n) FROM credit WHERE agent = ?) - ? AND NOT EXISTS (SELECT 1 FROM runs WHERE id = run_id)`,
		agent, agent, 4*pruneBatch, agent, KeptCredit)
}
