package store

import (
	"context"
	"time"

	"reins/internal/core/run"
)

// Agent is an agent that the database holds.
type Agent struct {
	run.Agent
	CreatedAt time.Time
}

// Agents returns every stored agent, newest first. The registry bounds their number.
func (s *Store) Agents(ctx context.Context) ([]Agent, error) {
	return all(s.reader(ctx), func(a *Agent) []any { return []any{&a.ID, jsonColumn{&a.Agent, nil}, millis{&a.CreatedAt}} },
		`SELECT id, settings, created_at FROM agents ORDER BY created_at DESC, id`)
}

// PutAgent stores an agent, or replaces its settings.
func (s *Store) PutAgent(ctx context.Context, a Agent) error {
	return s.write(ctx, func(tx *tx) error {
		tx.publishToOthers(ChangedAgents, "")
		return tx.exec(`INSERT INTO agents (id, settings, created_at) VALUES (?, ?, ?)
			ON CONFLICT (id) DO UPDATE SET settings = excluded.settings`, a.ID, encode(a.Agent), a.CreatedAt)
	})
}

// AddAgent stores an agent, unless there is one with its id.
func (s *Store) AddAgent(ctx context.Context, a Agent) error {
	return s.write(ctx, func(tx *tx) error {
		return tx.exec(`INSERT INTO agents (id, settings, created_at) VALUES (?, ?, ?) ON CONFLICT (id) DO NOTHING`, a.ID, encode(a.Agent), a.CreatedAt)
	})
}

// DeleteAgent removes an agent with its credit, secret, schedules and standing approvals,
// unless it has runs that have not ended. Its other runs and its sessions stay.
func (s *Store) DeleteAgent(ctx context.Context, id string) error {
	return s.write(ctx, func(tx *tx) error {
		open, err := one(tx, scalar[int], `SELECT count(*) FROM queue WHERE agent = ?`, id)
		if err != nil {
			return err
		}
		if open > 0 {
			return run.Errorf(run.CodeConflict, "agent %q has runs that have not ended (%d): wait for them, or cancel them", id, open)
		}
		// A later agent with the same id must inherit nothing.
		if err := tx.exec(`DELETE FROM credit WHERE agent = ?`, id); err != nil {
			return err
		}
		if err := tx.exec(`DELETE FROM webhooks WHERE agent = ?`, id); err != nil {
			return err
		}
		if err := tx.exec(`UPDATE approvals SET standing = 0 WHERE agent = ? AND standing = 1`, id); err != nil {
			return err
		}
		if err := tx.deleteSchedules("agent", id); err != nil {
			return err
		}
		tx.publishToOthers(ChangedAgents, "")
		return tx.exec(`DELETE FROM agents WHERE id = ?`, id)
	})
}
