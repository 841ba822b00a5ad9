package store

import (
	"context"
	"time"

	"reins/internal/core/run"
)

// Token is a named API token. Only its hash is stored.
type Token struct {
	Name      string
	Scopes    []string
	CreatedAt time.Time
}

const selectTokens = `SELECT name, scopes, created_at FROM tokens`

func scanToken(t *Token) []any {
	return []any{&t.Name, jsonColumn{into: &t.Scopes}, millis{&t.CreatedAt}}
}

func (t Token) item() (Token, string, int) { return t, cursor(toMillis(t.CreatedAt), t.Name), 0 }

// AddToken stores a token whose name is not taken.
func (s *Store) AddToken(ctx context.Context, t Token, hash string) error {
	added, err := writeValue(ctx, s, alone(), func(tx *tx) (bool, error) {
		return tx.execAffected(`INSERT INTO tokens (name, hash, scopes, created_at) VALUES (?, ?, ?, ?) ON CONFLICT (name) DO NOTHING`,
			t.Name, hash, encode(t.Scopes), t.CreatedAt)
	})
	if err == nil && !added {
		return run.Errorf(run.CodeConflict, "a token named %q exists: revoke it, or choose another name", t.Name)
	}
	return err
}

// TokenByHash returns the token with the given hash.
func (s *Store) TokenByHash(ctx context.Context, hash string) (Token, error) {
	return one(s.reader(ctx), scanToken, selectTokens+` WHERE hash = ?`, hash)
}

// Tokens lists tokens, newest first.
func (s *Store) Tokens(ctx context.Context, p Page) (tokens []Token, next string, err error) {
	created, name, err := p.position()
	if err != nil {
		return nil, "", err
	}
	var c conditions
	c.add(p.Cursor != "", "(created_at, name) < (?, ?)", created, name)
	return paged(s.reader(ctx), scanToken, p.Limit, selectTokens+c.where()+` ORDER BY created_at DESC, name DESC`, c.args...)
}

// DeleteToken removes a token.
func (s *Store) DeleteToken(ctx context.Context, name string) error {
	deleted, err := writeValue(ctx, s, alone(), func(tx *tx) (bool, error) {
		tx.publishToOthers(ChangedTokens, "")
		return tx.execAffected(`DELETE FROM tokens WHERE name = ?`, name)
	})
	if err == nil && !deleted {
		return ErrNotFound
	}
	return err
}
