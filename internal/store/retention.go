package store

import (
	"context"
	"time"
)

// pruneBatch keeps each transaction of Prune short, so that runs go on.
const pruneBatch = 200

// Prune deletes the runs that ended before cutoff, with their events, approvals
// and idempotency keys, the expiring sessions that were last used before it, and
// the letters as old that are no longer pending.
// It returns the number of runs deleted.
func (s *Store) Prune(ctx context.Context, cutoff time.Time) (runs int, err error) {
	for {
		var someRuns, someSessions, someLetters int
		err := s.write(ctx, func(tx *tx) (err error) {
			if someRuns, err = tx.pruneRuns(cutoff); err != nil {
				return err
			}
			if someSessions, err = tx.pruneSessions(cutoff); err != nil {
				return err
			}
			if err := tx.exec(`DELETE FROM reported WHERE done = 1 AND updated_at < ?`, cutoff); err != nil {
				return err
			}
			if someLetters, err = tx.pruneLetters(cutoff); err != nil {
				return err
			}
			if err := tx.exec(`DELETE FROM approvals WHERE expires_at < ? AND state <> 'pending' AND standing = 0
				AND NOT EXISTS (SELECT 1 FROM runs WHERE runs.id = run_id)`, cutoff); err != nil {
				return err
			}
			if someRuns+someSessions+someLetters > 0 && s.dialect.shrink != "" {
				// The pragma frees one page for each row that is read from it.
				return each(tx, func(*struct{}) []any { return nil }, func(struct{}) bool { return true }, s.dialect.shrink)
			}
			return nil
		})
		if err != nil || someRuns+someSessions+someLetters == 0 {
			return runs, err
		}
		runs += someRuns
	}
}

// pruneRuns looks only at the oldest ended runs, which spares an index on
// ended_at. A run may outstay its time by as long as those before it ran.
func (t *tx) pruneRuns(cutoff time.Time) (int, error) {
	old, err := all(t, func(r *runRow) []any { return []any{&r.n, &r.ID, &r.Agent} },
		`SELECT n, id, agent FROM (SELECT n, id, agent, ended_at FROM runs WHERE ended_at > 0 ORDER BY n LIMIT ?) AS oldest WHERE ended_at < ?`, pruneBatch, cutoff)
	if err != nil {
		return 0, err
	}
	agents := map[string]bool{}
	for _, r := range old {
		if err := t.exec(`DELETE FROM events WHERE run = ?`, r.n); err != nil {
			return 0, err
		}
		if err := t.exec(`DELETE FROM callbacks WHERE run_id = ?`, r.ID); err != nil {
			return 0, err
		}
		if err := t.exec(`DELETE FROM runs WHERE n = ?`, r.n); err != nil {
			return 0, err
		}
		agents[r.Agent] = true
	}
	for agent := range agents {
		if err := t.pruneCredit(agent); err != nil {
			return 0, err
		}
	}
	return len(old), nil
}

func (t *tx) pruneSessions(cutoff time.Time) (int, error) {
	old, err := all(t, scalar[string], `SELECT id FROM sessions WHERE updated_at < ? AND expires = 1
		AND NOT EXISTS (SELECT 1 FROM queue WHERE session_key = sessions.key) LIMIT ?`, cutoff, pruneBatch)
	if err != nil {
		return 0, err
	}
	for _, id := range old {
		if err := t.deleteTranscript(id); err != nil {
			return 0, err
		}
		if err := t.exec(`DELETE FROM sessions WHERE id = ?`, id); err != nil {
			return 0, err
		}
	}
	return len(old), nil
}
