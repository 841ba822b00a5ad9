package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"reins/internal/core/run"
)

// ErrStale is returned to a worker whose claim no longer holds.
var ErrStale = errors.New("the run is no longer this worker's")

// Claim is a worker's exclusive right to work on a run. Calls that take the same Claim must not
// overlap.
type Claim struct {
	Run run.Run
	// Opened is the lifecycle event that the claim stored.
	Opened     run.Event
	Resumed    bool
	Cancelled  bool          // a cancel was asked for during an earlier claim
	Worked     time.Duration // by earlier claims
	Checkpoint json.RawMessage

	n, number, step int64
}

// Capacity says which runs may be claimed.
type Capacity struct {
	Total int
	// Agents has the number of free slots for each agent that has a limit of its own.
	Agents map[string]int
	// ClusterWide marks the agents whose limit counts other nodes' runs too.
	ClusterWide map[string]bool
	// CanRun, if set, reports whether this node may now work on an agent's run. begun is set if the
	// run was claimed before.
	CanRun func(agent string, begun bool) bool
	// Active, if not nil, has the ids of the runs that this node is working on. Its other claims,
	// which came from commits that were not confirmed, are released first.
	Active map[string]bool
	// Sessions, if not nil, lists the only sessions to take runs from.
	Sessions []string
}

// claimReady takes the oldest ready runs that there is room for, and starts them.
func (t *tx) claimReady(capacity Capacity) (claims []*Claim, more bool, err error) {
	if capacity.Active != nil {
		err = t.release(t.node, capacity.Active)
	}
	if err != nil || capacity.Total == 0 {
		return nil, true, err
	}
	ready, err := t.readyRuns(capacity)
	if err != nil {
		return nil, true, err
	}
	slices.SortFunc(ready, func(a, b readyRun) int { return cmp.Compare(a.n, b.n) })
	taken := map[string]int{}
	for _, r := range ready {
		if capacity.CanRun != nil && !capacity.CanRun(r.agent, r.claims > 0) {
			continue
		}
		if _, counted := taken[r.agent]; !counted && t.node != 0 && capacity.ClusterWide[r.agent] {
			taken[r.agent], err = one(t, scalar[int], `SELECT count(*) FROM queue WHERE agent = ? AND status = 'claimed' AND node <> ?`, r.agent, t.node)
			if err != nil {
				return nil, true, err
			}
		}
		if limit, ok := capacity.Agents[r.agent]; len(claims) == capacity.Total || ok && taken[r.agent] >= limit {
			continue
		}
		taken[r.agent]++
		c, err := t.claim(r.n)
		if err != nil {
			return nil, true, err
		}
		claims = append(claims, c)
	}
	return claims, len(claims) < len(ready) || len(claims) == capacity.Total || capacity.Sessions != nil, nil
}

type readyRun struct {
	n, claims int64
	agent     string
}

func scanReady(r *readyRun) []any { return []any{&r.n, &r.agent, &r.claims} }

// readyRuns returns each agent's oldest ready runs. Going agent by agent keeps
// one agent's backlog from slowing the others.
func (t *tx) readyRuns(capacity Capacity) ([]readyRun, error) {
	var ready []readyRun
	if capacity.Sessions != nil {
		for _, key := range capacity.Sessions {
			some, err := all(t, scanReady, `SELECT run, agent, claim FROM queue WHERE session_key = ? AND status = 'ready'`, key)
			if err != nil {
				return nil, err
			}
			ready = append(ready, some...)
		}
		return ready, nil
	}
	for after := ""; ; {
		some, err := all(t, scanReady, `SELECT run, agent, claim FROM queue WHERE status = 'ready'
			AND agent = (SELECT min(agent) FROM queue WHERE status = 'ready' AND agent > ?) ORDER BY run LIMIT ?`, after, capacity.Total)
		if err != nil || len(some) == 0 {
			return ready, err
		}
		ready, after = append(ready, some...), some[0].agent
	}
}

func (t *tx) claim(n int64) (*Claim, error) {
	var workedMS int64
	c, err := one(t, func(c *Claim) []any {
		return []any{&c.n, &c.number, &c.step, &c.Cancelled, &workedMS, jsonColumn{&c.Checkpoint, nil}}
	}, `UPDATE queue SET status = 'claimed', node = ?, claim = claim + 1 WHERE run = ? RETURNING run, claim, step, cancelled, worked_ms, checkpoint`, t.node, n)
	if err != nil {
		return nil, err
	}
	row, err := one(t, scanRun, selectRuns+` WHERE n = ?`, n)
	if err != nil {
		return nil, err
	}
	c.Run = row.Run
	c.Resumed = !row.StartedAt.IsZero()
	c.Worked = time.Duration(workedMS) * time.Millisecond
	c.Run.State = run.Running

	phase := run.PhaseStart
	if c.Resumed {
		phase = run.PhaseResume
	}
	step := run.Step{Events: []run.Event{run.NewEvent(run.StreamLifecycle, run.Lifecycle{Phase: phase, State: run.Running})}}
	if !c.Resumed {
		c.Run.StartedAt = step.Events[0].Time
		if c.Run.Options.Compact == nil {
			step.Messages = []run.Message{c.Run.UserMessage()}
		}
	}
	if err := t.exec(`UPDATE runs SET state = ?, started_at = ? WHERE n = ?`, c.Run.State, c.Run.StartedAt, n); err != nil {
		return nil, err
	}
	events, err := t.addStep(n, c.Run, step)
	if err != nil {
		return nil, err
	}
	c.Opened = events[0]
	return &c, nil
}

// AnyReady reports whether some run waits for a worker.
func (s *Store) AnyReady(ctx context.Context) (bool, error) { return anyReady(s.reader(ctx)) }

func anyReady(q querier) (bool, error) {
	some, err := all(q, scalar[int], `SELECT 1 FROM queue WHERE status = 'ready' LIMIT 1`)
	return len(some) > 0, err
}

// Release makes the runs that this node has claimed ready again, and those of nodes that
// are gone. It returns the number of runs that have not ended.
func (s *Store) Release(ctx context.Context) (open int, err error) {
	return writeValue(ctx, s, func(tx *tx) (int, error) {
		if err := tx.release(tx.node, nil); err != nil {
			return 0, err
		}
		return tx.countOpen()
	})
}

func (t *tx) countOpen() (int, error) { return one(t, scalar[int], `SELECT count(*) FROM queue`) }

// release makes a node's claimed runs ready again, except those in keep. Model calls that were
// under way are charged in full. A run on a runner continues there, and keeps its allowance.
func (t *tx) release(node int64, keep map[string]bool) error {
	claimed, err := all(t, func(r *runRow) []any { return []any{&r.n, &r.ID, jsonColumn{&r.Usage, nil}} },
		`SELECT n, id, usage FROM queue JOIN runs ON n = run WHERE status = 'claimed' AND (node = ? OR node NOT IN (SELECT n FROM nodes))`, node)
	if err != nil {
		return err
	}
	for _, r := range claimed {
		if keep[r.ID] {
			continue
		}
		usage, err := t.chargeReservations(r.n, r.Run, run.AllowanceID(r.ID))
		if err == nil && usage != r.Usage {
			err = t.exec(`UPDATE runs SET usage = ? WHERE n = ?`, encode(usage), r.n)
		}
		if err != nil {
			return err
		}
		t.madeReady()
		if err := t.exec(`UPDATE queue SET status = 'ready', claim = claim + 1 WHERE run = ?`, r.n); err != nil {
			return err
		}
	}
	return nil
}

// OpenRuns returns the ids of up to limit runs of a session that have not
// ended, newest first.
func (s *Store) OpenRuns(ctx context.Context, sessionKey string, limit int) ([]string, error) {
	return all(s.reader(ctx), scalar[string],
		`SELECT id FROM queue JOIN runs ON n = run WHERE queue.session_key = ? ORDER BY run DESC LIMIT ?`, sessionKey, limit)
}
