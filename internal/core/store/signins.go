package store

import (
	"context"
	"time"
)

// AddSignIn stores the hash of a credential that acts as a token until it expires. It also deletes
// expired credentials.
func (s *Store) AddSignIn(ctx context.Context, hash, tokenHash string, expires time.Time) error {
	return s.write(ctx, func(tx *tx) error {
		if err := tx.exec(`DELETE FROM signins WHERE expires_at < ?`, time.Now()); err != nil {
			return err
		}
		return tx.exec(`INSERT INTO signins (hash, token_hash, expires_at) VALUES (?, ?, ?)`, hash, tokenHash, expires)
	})
}

// SignIn returns the hash of the token that a credential stands for.
func (s *Store) SignIn(ctx context.Context, hash string) (tokenHash string, err error) {
	return one(s.reader(ctx), scalar[string], `SELECT token_hash FROM signins WHERE hash = ? AND expires_at > ?`, hash, time.Now())
}

// ConsumeSignIn is SignIn, and deletes the credential.
func (s *Store) ConsumeSignIn(ctx context.Context, hash string) (tokenHash string, err error) {
	return writeValue(ctx, s, func(tx *tx) (string, error) {
		tokenHash, err := one(tx, scalar[string], `SELECT token_hash FROM signins WHERE hash = ? AND expires_at > ?`, hash, time.Now())
		if err != nil {
			return "", err
		}
		tx.publishToOthers(ChangedTokens, "")
		return tokenHash, tx.exec(`DELETE FROM signins WHERE hash = ?`, hash)
	})
}
