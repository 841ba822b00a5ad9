package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"reins/internal/core/run"
)

const (
	// LeaseDuration is how long a node may go without renewing before it is evicted.
	LeaseDuration = 8 * time.Second
	// MaxOwnSilence is how long a node may go without renewing and still evict others.
	MaxOwnSilence = 3 * time.Second
)

// serverNow is PostgreSQL's clock. Leases use no other.
const serverNow = `CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)`

// Node is one process of a gateway that shares a PostgreSQL database.
type Node struct {
	// N is the order in which nodes joined. It is never used again.
	N    int64
	Name string
	// DataDirID identifies its data folder, which only one process can use at a time.
	DataDirID string
	Version   string
	// KeyDigest and TokenDigest show whether nodes share their secrets.
	KeyDigest, TokenDigest string
	MayLead                bool
	JoinedAt               time.Time
	Silence                time.Duration
}

func nodes(q querier) ([]Node, error) {
	return all(q, func(n *Node) []any {
		return []any{&n.N, &n.Name, &n.DataDirID, &n.Version, &n.KeyDigest, &n.TokenDigest, &n.MayLead, millis{&n.JoinedAt}, &n.Silence}
	}, `SELECT n, name, home, version, key_digest, token_digest, may_lead, joined_at, (`+serverNow+` - seen_at) * 1000000 FROM nodes ORDER BY n`)
}

// Shared reports whether other nodes can use the database too.
func (s *Store) Shared() bool { return s.dialect.shared }

// Nodes returns the nodes whose leases are valid, the oldest first.
func (s *Store) Nodes(ctx context.Context) (living []Node, err error) {
	if !s.Shared() {
		return nil, nil
	}
	listed, err := nodes(s.reader(ctx))
	for _, n := range listed {
		if n.Silence < LeaseDuration {
			living = append(living, n)
		}
	}
	return living, err
}

// Join registers this process as a node, replacing any earlier node with the same data folder, and
// returns its number. clash may refuse a live node that is incompatible. From then on the store
// hears of other nodes' changes, and calls receive with each message for this node, or with "" if
// some may have been lost. An evicted node cannot write.
func (s *Store) Join(ctx context.Context, self Node, clash func(Node) error, receive func(message string)) (int64, error) {
	n, err := writeValue(ctx, s, func(tx *tx) (int64, error) {
		others, err := nodes(tx)
		for _, other := range others {
			if err == nil && other.Silence < LeaseDuration {
				err = clash(other)
			}
		}
		if err == nil {
			err = tx.exec(`DELETE FROM nodes WHERE home = ? OR name = ?`, self.DataDirID, self.Name)
		}
		if err != nil {
			return 0, err
		}
		tx.publishToOthers(ChangedNodes, "")
		return one(tx, scalar[int64], `INSERT INTO nodes (name, home, version, key_digest, token_digest, may_lead, joined_at, seen_at)
			VALUES (?, ?, ?, ?, ?, ?, ?, `+serverNow+`) RETURNING n`, self.Name, self.DataDirID, self.Version, self.KeyDigest, self.TokenDigest, bit(self.MayLead), run.Now())
	})
	if err != nil {
		return 0, err
	}
	s.writer.node.Store(n)
	return n, s.listen(ctx, n, receive)
}

// Membership is the state of the cluster at one renewal.
type Membership struct {
	// Nodes lists the oldest first.
	Nodes, Evicted []Node
	// Open counts the runs that have not ended.
	Open int
	// Ready is set if some run waits for a worker.
	Ready bool
}

// RenewLease renews this node's lease. With evict set, it also removes the nodes whose leases have
// expired, and releases their runs. It evicts nobody if this node has itself been silent for
// MaxOwnSilence, because the database may have been paused.
func (s *Store) RenewLease(ctx context.Context, evict bool) (Membership, error) {
	return writeValue(ctx, s, func(tx *tx) (membership Membership, err error) {
		listed, err := nodes(tx)
		if err == nil {
			err = tx.exec(`UPDATE nodes SET seen_at = `+serverNow+` WHERE n = ?`, tx.node)
		}
		lapsed := slices.ContainsFunc(listed, func(n Node) bool { return n.N == tx.node && n.Silence >= MaxOwnSilence })
		for _, n := range listed {
			if !evict || lapsed || n.Silence < LeaseDuration {
				membership.Nodes = append(membership.Nodes, n)
				continue
			}
			membership.Evicted = append(membership.Evicted, n)
			if err == nil {
				err = tx.removeNode(n.N)
			}
		}
		if err == nil {
			membership.Open, err = tx.countOpen()
		}
		if err == nil {
			membership.Ready, err = anyReady(tx)
		}
		return membership, err
	})
}

// Leave removes this node and releases its runs at once. The node cannot write afterwards.
func (s *Store) Leave(ctx context.Context) error {
	return s.write(ctx, func(tx *tx) error { return tx.removeNode(tx.node) })
}

func (t *tx) removeNode(node int64) error {
	t.publishToOthers(ChangedNodes, "")
	if err := t.exec(`DELETE FROM nodes WHERE n = ?`, node); err != nil {
		return err
	}
	return t.release(node, nil)
}

// fence refuses every write of an evicted node.
func (t *tx) fence() error {
	if t.node == 0 {
		return nil
	}
	_, err := one(t, scalar[int], `SELECT 1 FROM nodes WHERE n = ?`, t.node)
	if errors.Is(err, ErrNotFound) {
		t.w.evict()
		return run.ErrStopping
	}
	return err
}

// Evicted is closed when this node finds that it has been evicted.
func (s *Store) Evicted() <-chan struct{} { return s.writer.evicted }

// RunOwner returns the node that has claimed a run, or 0.
func (s *Store) RunOwner(ctx context.Context, runID string) (int64, error) {
	return one(s.reader(ctx), scalar[int64], `SELECT coalesce(max(node), 0) FROM queue WHERE run = (SELECT n FROM runs WHERE id = ?) AND status = 'claimed'`, runID)
}
