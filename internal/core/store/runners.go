package store

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"reins/internal/core/run"
)

// Runner is a machine that may host agents.
type Runner struct {
	Name string
	// PublicKey is empty until it has joined.
	PublicKey         string
	LastSeq           int64
	Info              run.RunnerInfo
	CreatedAt, SeenAt time.Time
}

const selectRunners = `SELECT name, coalesce(public_key, ''), last_seq, info, created_at, seen_at FROM runners`

func scanRunner(r *Runner) []any {
	return []any{&r.Name, &r.PublicKey, &r.LastSeq, jsonColumn{into: &r.Info}, millis{&r.CreatedAt}, millis{&r.SeenAt}}
}

// Runners returns every runner, ordered by name. The caller of AddRunner bounds their number.
func (s *Store) Runners(ctx context.Context) ([]Runner, error) {
	return all(s.reader(ctx), scanRunner, selectRunners+` ORDER BY name`)
}

// AddRunner stores a runner that has yet to join. If the name exists and has not joined, it
// replaces the token.
func (s *Store) AddRunner(ctx context.Context, name, tokenHash string) error {
	added, err := writeValue(ctx, s, alone(), func(tx *tx) (bool, error) {
		return tx.execAffected(`INSERT INTO runners (name, token_hash, last_seq, info, created_at, seen_at) VALUES (?, ?, 0, '{}', ?, 0)
			ON CONFLICT (name) DO UPDATE SET token_hash = excluded.token_hash, created_at = excluded.created_at WHERE runners.public_key IS NULL`, name, tokenHash, run.Now())
	})
	if err == nil && !added {
		return run.Errorf(run.CodeConflict, "runner %q has joined already: remove it first, or choose another name", name)
	}
	return err
}

// DeleteRunner removes a runner.
func (s *Store) DeleteRunner(ctx context.Context, name string) error {
	return s.write(ctx, alone(), func(tx *tx) error {
		// A later runner with the same name must not report on this one's runs.
		tx.exec(`DELETE FROM runners WHERE name = ?`, name)
		tx.exec(`UPDATE queue SET runner = '-' WHERE runner = ?`, name)
		return nil
	})
}

// JoinRunner returns the runner that has a public key. If none has it, the runner whose token
// matches and was made after since exchanges its token for the key.
func (s *Store) JoinRunner(ctx context.Context, publicKey, tokenHash string, since time.Time) (Runner, error) {
	find := func(q querier) (Runner, error) {
		return one(q, scanRunner, selectRunners+` WHERE public_key = ?`, publicKey)
	}
	if r, err := find(s.reader(ctx)); !errors.Is(err, ErrNotFound) {
		return r, err
	}
	// Check by reading first, so that an unknown caller cannot cause a write.
	if _, err := one(s.reader(ctx), scalar[int], `SELECT 1 FROM runners WHERE token_hash = ? AND created_at > ?`, tokenHash, since); err != nil {
		return Runner{}, err
	}
	err := s.exec(ctx, `UPDATE runners SET public_key = ?, token_hash = NULL WHERE token_hash = ?`, publicKey, tokenHash)
	if err != nil {
		return Runner{}, err
	}
	return find(s.reader(ctx))
}

// TouchRunner records that a runner has connected or disconnected.
func (s *Store) TouchRunner(ctx context.Context, r Runner) error {
	return s.exec(ctx, `UPDATE runners SET info = ?, seen_at = ? WHERE public_key = ?`, encode(r.Info), run.Now(), r.PublicKey)
}

// Assign lets a runner, and it alone, report on a run that has not ended.
func (s *Store) Assign(ctx context.Context, runID, runner string) error {
	return s.write(ctx, alone(), func(tx *tx) error {
		if fresh, err := tx.execAffected(`UPDATE queue SET runner = ? WHERE run = (SELECT n FROM runs WHERE id = ?) AND runner = ''`, runner, runID); !fresh {
			return err
		}
		tx.exec(`UPDATE runs SET runner = ? WHERE id = ?`, runner, runID)
		return nil
	})
}

// Assignment is an open run's place on a runner.
type Assignment struct {
	Agent string
	// Reported counts the bytes of its reports.
	Reported int64
	n        int64
}

const selectAssignment = `SELECT run, agent, reported FROM queue WHERE run = (SELECT n FROM runs WHERE id = ?) AND runner = ?`

func scanAssignment(a *Assignment) []any { return []any{&a.n, &a.Agent, &a.Reported} }

// Assignment returns a run's assignment, or ErrNotFound unless it is assigned to the given runner.
func (s *Store) Assignment(ctx context.Context, runID, runner string) (Assignment, error) {
	return one(s.reader(ctx), scanAssignment, selectAssignment, runID, runner)
}

// Report is a numbered frame from a runner.
type Report struct {
	Seq   int64
	RunID string
	Body  json.RawMessage
}

// ReceiveReport handles a runner's report exactly once, and stores it for the run's worker if keep
// returns true. keep gets nil if the run is not assigned to that runner. It is not called for a
// repeated report, may be called more than once, and must not block.
func (s *Store) ReceiveReport(ctx context.Context, from Runner, r Report, keep func(*Assignment) bool) error {
	return s.write(ctx, alone(), func(tx *tx) error {
		// The lock keeps the run from ending meanwhile, which would leave this report behind.
		assigned := ask(tx, scanAssignment, selectAssignment+` FOR UPDATE`, r.RunID, from.Name)
		if fresh, err := tx.execAffected(`UPDATE runners SET last_seq = ? WHERE public_key = ? AND last_seq < ?`, r.Seq, from.PublicKey, r.Seq); !fresh {
			return err
		}
		a, err := assigned.one()
		if errors.Is(err, ErrNotFound) {
			keep(nil)
			return nil
		} else if err != nil || !keep(&a) {
			return err
		}
		tx.exec(`UPDATE queue SET reported = reported + ? WHERE run = ?`, len(r.Body), a.n)
		tx.exec(`INSERT INTO reports_in (run, seq, body) VALUES (?, ?, ?)`, a.n, r.Seq, encode(r.Body))
		return nil
	})
}

func (r Report) item() (Report, string, int) { return r, "more", len(r.Body) }

// ReportsOf returns some of a run's reports, from the one after a given one.
func (s *Store) ReportsOf(ctx context.Context, runID string, after int64) ([]Report, error) {
	reports, _, err := paged(s.reader(ctx), func(r *Report) []any { return []any{&r.Seq, rawColumn(&r.Body)} }, 64,
		`SELECT seq, body FROM reports_in WHERE run = (SELECT n FROM runs WHERE id = ?) AND seq > ? ORDER BY seq`, runID, after)
	return reports, err
}
