package store

import (
	"context"
	"encoding/json"
	"strconv"

	"reins/internal/core/run"
)

// This file is the outbox of a runner's own ledger: the reports that its gateway has not
// acknowledged.

const lastReport = "last_report"

func lastSeq(q querier) (int64, error) {
	text, err := fact(q, lastReport)
	seq, _ := strconv.ParseInt(text, 10, 64)
	return seq, err
}

// ReportCursor records how much of a run has been reported.
type ReportCursor struct {
	RunID string
	// Event is the number of the last reported event, or 0 if only the run's acceptance was
	// reported.
	Event int64
	Done  bool
}

// AddReports numbers and stores some reports, and moves the run's cursor to to. It does nothing if
// the cursor is already there, except that an end with no event can be reported again.
func (s *Store) AddReports(ctx context.Context, to ReportCursor, bodies ...json.RawMessage) error {
	return s.write(ctx, alone(), func(tx *tx) error {
		fresh, err := tx.execAffected(`INSERT INTO reported (run_id, event, done, updated_at) VALUES (?, ?, ?, ?) ON CONFLICT (run_id)
			DO UPDATE SET event = excluded.event, done = excluded.done, updated_at = excluded.updated_at
			WHERE reported.event < excluded.event AND reported.done = 0 OR excluded.event = 0 AND excluded.done = 1 AND reported.done = 1`,
			to.RunID, to.Event, bit(to.Done), run.Now())
		if !fresh {
			return err
		}
		seq, err := lastSeq(tx)
		for _, body := range bodies {
			seq++
			tx.exec(`INSERT INTO reports_out (seq, run_id, body) VALUES (?, ?, ?)`, seq, to.RunID, encode(body))
		}
		if err != nil {
			return err
		}
		tx.exec(setFact, lastReport, strconv.FormatInt(seq, 10))
		return nil
	})
}

// Unreported returns the runs whose end has not been reported.
func (s *Store) Unreported(ctx context.Context) ([]ReportCursor, error) {
	return all(s.reader(ctx), func(r *ReportCursor) []any { return []any{&r.RunID, &r.Event} }, `SELECT run_id, event FROM reported WHERE done = 0`)
}

// ReportCursor returns a run's cursor.
func (s *Store) ReportCursor(ctx context.Context, runID string) (ReportCursor, error) {
	return one(s.reader(ctx), func(r *ReportCursor) []any { return []any{&r.RunID, &r.Event, &r.Done} }, `SELECT run_id, event, done FROM reported WHERE run_id = ?`, runID)
}

// Backlog returns the number of the oldest unacknowledged report, or of the next report if there is
// none. It also returns the runs whose end the gateway has not acknowledged.
func (s *Store) Backlog(ctx context.Context) (first int64, runs []string, err error) {
	err = s.write(ctx, alone(), func(tx *tx) (err error) { // a transaction, so that both answers are consistent
		first, err = lastSeq(tx)
		if err != nil {
			return err
		}
		first, err = one(tx, scalar[int64], `SELECT coalesce(min(seq), ?) FROM reports_out`, first+1)
		if err != nil {
			return err
		}
		runs, err = all(tx, scalar[string], `SELECT run_id FROM reported WHERE done = 0 UNION SELECT run_id FROM reports_out`)
		return err
	})
	return first, runs, err
}

// ReportsAfter returns up to limit reports of the outbox, from the one after a given one.
func (s *Store) ReportsAfter(ctx context.Context, after int64, limit int) ([]Report, error) {
	reports, _, err := paged(s.reader(ctx), func(r *Report) []any { return []any{&r.Seq, &r.RunID, rawColumn(&r.Body)} }, limit,
		`SELECT seq, run_id, body FROM reports_out WHERE seq > ? ORDER BY seq`, after)
	return reports, err
}

// DropReports removes the reports up to an acknowledged number. If that is beyond the last report,
// as after a restore from a backup, numbering continues from there.
func (s *Store) DropReports(ctx context.Context, upTo int64) error {
	return s.write(ctx, alone(), func(tx *tx) error {
		last, err := lastSeq(tx)
		if err == nil && last < upTo {
			tx.exec(setFact, lastReport, strconv.FormatInt(upTo, 10))
		}
		tx.exec(`DELETE FROM reports_out WHERE seq <= ?`, upTo)
		return err
	})
}
