package store

import (
	"context"

	"reins/internal/core/audience"
	"reins/internal/core/run"
)

const RecallPage = recallPage

// RecallWithin is the owner's Recall with another bound on bytes.
func (s *Store) RecallWithin(ctx context.Context, agent string, bytes int, visit func(string, run.Message)) (bool, error) {
	return s.recall(ctx, agent, []audience.Audience{audience.Owner}, bytes, visit)
}
