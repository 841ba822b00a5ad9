package store

import (
	"cmp"
	"context"
	"time"
)

// AddSignIn stores the hash of a credential that acts as a token until it expires. It also deletes
// expired credentials.
func (s *Store) AddSignIn(ctx context.Context, hash, tokenHash string, expires time.Time) error {
	return s.write(ctx, alone(), func(tx *tx) error {
		tx.exec(`DELETE FROM signins WHERE expires_at < ?`, time.Now())
		tx.exec(`INSERT INTO signins (hash, token_hash, expires_at) VALUES (?, ?, ?)`, hash, tokenHash, expires)
		return nil
	})
}

// SignIn returns the hash of the token that a credential stands for.
func (s *Store) SignIn(ctx context.Context, hash string) (tokenHash string, err error) {
	return one(s.reader(ctx), scalar[string], `SELECT token_hash FROM signins WHERE hash = ? AND expires_at > ?`, hash, time.Now())
}

// ConsumeSignIn is SignIn, and deletes the credential.
func (s *Store) ConsumeSignIn(ctx context.Context, hash string) (tokenHash string, err error) {
	// Check by reading first, so that an unknown caller cannot cause a write.
	if _, err := s.SignIn(ctx, hash); err != nil {
		return "", err
	}
	hashes, err := writeValue(ctx, s, alone(), func(tx *tx) ([]string, error) {
		tx.publishToOthers(ChangedTokens, "")
		return all(tx, scalar[string], `DELETE FROM signins WHERE hash = ? AND expires_at > ? RETURNING token_hash`, hash, time.Now())
	})
	if len(hashes) == 0 {
		return "", cmp.Or(err, ErrNotFound)
	}
	return hashes[0], nil
}
