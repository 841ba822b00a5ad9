package store

import (
	"cmp"
	"context"
	"errors"

	"reins/internal/core/run"
)

type runRow struct {
	run.Run
	n           int64
	fingerprint string
	size        int
}

const selectRuns = `SELECT n, id, door, fingerprint, agent, session_key, session_id, state,
	created_at, started_at, ended_at, usage, input, outcome, runner FROM runs`

func scanRun(r *runRow) []any {
	return []any{
		&r.n, &r.ID, &r.Source, &r.fingerprint, &r.Agent, &r.SessionKey, &r.SessionID, &r.State,
		millis{&r.CreatedAt}, millis{&r.StartedAt}, millis{&r.EndedAt},
		jsonColumn{&r.Usage, nil}, jsonColumn{&r.Input, &r.size}, jsonColumn{&r.Outcome, &r.size}, &r.Runner,
	}
}

func (r runRow) item() (run.Run, string, int) { return r.Run, cursor(r.n, ""), r.size }

// Run returns a run by its id.
func (s *Store) Run(ctx context.Context, id string) (run.Run, error) {
	row, err := one(s.reader(ctx), scanRun, selectRuns+` WHERE id = ?`, id)
	return row.Run, err
}

// RunFilter narrows a list of runs. An empty field matches all.
type RunFilter struct {
	Agent      string
	State      run.State
	SessionKey string
}

// Runs lists runs, newest first.
func (s *Store) Runs(ctx context.Context, f RunFilter, p Page) (runs []run.Run, next string, err error) {
	before, _, err := p.position()
	if err != nil {
		return nil, "", err
	}
	var c conditions
	c.add(p.Cursor != "", "n < ?", before)
	c.add(f.Agent != "", "agent = ?", f.Agent)
	c.add(f.SessionKey != "", "session_key = ?", f.SessionKey)
	c.add(f.State != "", "state = ?", f.State)
	c.add(f.State != "" && f.State != run.Succeeded, "state <> 'succeeded'") // lets the partial index runs_by_state be used
	return paged(s.reader(ctx), scanRun, p.Limit, selectRuns+c.where()+` ORDER BY n DESC`, c.args...)
}

// Identity is what makes two requests the same run.
type Identity struct {
	Source run.Source
	// Key is the idempotency key, if any. With KeyIsID it is the run's id too.
	Key     string
	KeyIsID bool
	// Fingerprint digests the request. A repeat of the key with another one is
	// refused.
	Fingerprint string
}

// RunByIdentity returns the run that was accepted with an identity, or ErrNotFound.
func (s *Store) RunByIdentity(ctx context.Context, id Identity) (run.Run, error) {
	return runByIdentity(s.reader(ctx), id)
}

func runByIdentity(q querier, id Identity) (run.Run, error) {
	row, err := runRow{}, ErrNotFound
	if id.KeyIsID {
		row, err = one(q, scanRun, selectRuns+` WHERE id = ?`, id.Key)
	} else if id.Key != "" {
		row, err = one(q, scanRun, selectRuns+` WHERE door = ? AND idempotency_key = ?`, id.Source, id.Key)
	}
	if err == nil && (row.Source != id.Source || row.fingerprint != id.Fingerprint) {
		return run.Run{}, run.Errorf(run.CodeConflict, "idempotency key %q was used for a different request: use a new key", id.Key)
	}
	return row.Run, err
}

// Acceptance is a run to be accepted.
type Acceptance struct {
	Identity
	// Session is stored whole if its key is new. Otherwise only its label, parent and last route
	// are stored, where they are set.
	Session run.Session
	Files   []run.File
	// History goes into the transcript first.
	History []run.Message
	// Build makes the run from its stored session. It may refuse the run, may be called twice, and
	// must not block.
	Build func(run.Session) (run.Run, error)
}

// Accept stores a run at the end of its session's queue. If its identity is
// known, it returns the earlier run with fresh unset, and changes nothing.
func (s *Store) Accept(ctx context.Context, a Acceptance) (r run.Run, fresh bool, err error) {
	r, err = writeValue(ctx, s, func(tx *tx) (run.Run, error) {
		fresh = false
		if r, err := runByIdentity(tx, a.Identity); !errors.Is(err, ErrNotFound) {
			return r, err
		}
		sess, err := sessionByKey(tx, a.Session.Key)
		if errors.Is(err, ErrNotFound) {
			sess = a.Session
		} else if err != nil {
			return run.Run{}, err
		}
		r, err := a.Build(sess)
		if err != nil {
			return run.Run{}, err
		}
		fresh = true
		sess.UpdatedAt = r.CreatedAt
		sess.Label = cmp.Or(a.Session.Label, sess.Label)
		sess.SpawnedBy = cmp.Or(a.Session.SpawnedBy, sess.SpawnedBy)
		sess.Last = cmp.Or(a.Session.Last, sess.Last)
		if err := tx.putSession(sess); err != nil {
			return run.Run{}, err
		}
		if err := tx.markAudience(r); err != nil {
			return run.Run{}, err
		}
		if err := tx.addFiles(sess.ID, a.Files); err != nil {
			return run.Run{}, err
		}
		for i := range a.History {
			a.History[i].Resent = true
		}
		if err := tx.addMessages(run.Run{SessionID: sess.ID}, a.History); err != nil {
			return run.Run{}, err
		}
		return r, tx.enqueue(r, a.Identity)
	})
	return r, fresh && err == nil, err
}

func (t *tx) enqueue(r run.Run, id Identity) error {
	var key, parent any
	if p := r.Options.Parent; p != nil {
		parent = p.RunID
	}
	if id.Key != "" && !id.KeyIsID {
		key = id.Key
	}
	n, err := one(t, scalar[int64], `INSERT INTO runs (id, door, idempotency_key, fingerprint, agent, session_key, session_id,
		state, created_at, started_at, ended_at, usage, input, outcome) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0, 0, '{}', ?, '{}') RETURNING n`,
		r.ID, r.Source, key, id.Fingerprint, r.Agent, r.SessionKey, r.SessionID, r.State, r.CreatedAt, encode(r.Input))
	if err != nil {
		return err
	}
	t.madeReady()
	return t.exec(`INSERT INTO queue (run, agent, session_key, parent, status) VALUES (?, ?, ?, ?,
		CASE WHEN EXISTS (SELECT 1 FROM queue WHERE session_key = ?) THEN 'blocked' ELSE 'ready' END)`,
		n, r.Agent, r.SessionKey, parent, r.SessionKey)
}
