package store

import (
	"context"
	"errors"

	"reins/internal/run"
)

func fact(q querier, name string) (string, error) {
	value, err := one(q, scalar[string], `SELECT value FROM facts WHERE name = ?`, name)
	if errors.Is(err, ErrNotFound) {
		return "", nil
	}
	return value, err
}

func (t *tx) setFact(name, value string) error {
	return t.exec(`INSERT INTO facts (name, value) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value`, name, value)
}

// Tenant returns the UUID that names this ledger, which it makes on first use.
func (s *Store) Tenant(ctx context.Context) (string, error) {
	return writeValue(ctx, s, func(tx *tx) (string, error) {
		id, err := fact(tx, "tenant")
		if id != "" || err != nil {
			return id, err
		}
		id = run.NewID()
		return id, tx.setFact("tenant", id)
	})
}
