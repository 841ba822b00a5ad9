package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"reins/internal/core/run"
)

const (
	// Lease is how long a node may be silent before it is expelled.
	Lease = 8 * time.Second
	// MaxOwnSilence is how long a node may have been silent itself, and still judge others.
	MaxOwnSilence = 3 * time.Second
)

// serverNow is PostgreSQL's clock, the only one by which nodes are judged.
const serverNow = `CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)`

// Node is one life of a gateway that shares a PostgreSQL database.
type Node struct {
	// N is the order in which nodes joined. It is never used again.
	N    int64
	Name string
	// DataDirID names its data folder, which one process has at a time.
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

// Nodes returns the nodes that have been heard from within a Lease, the eldest first.
func (s *Store) Nodes(ctx context.Context) (living []Node, err error) {
	if !s.Shared() {
		return nil, nil
	}
	listed, err := nodes(s.reader(ctx))
	for _, n := range listed {
		if n.Silence < Lease {
			living = append(living, n)
		}
	}
	return living, err
}

// Join makes this process a node, in place of any earlier one with its home, and returns
// its N. From then on it hears of other nodes' changes, and of each message for it, or of
// "" where some may be lost. It can write only until it is expelled. clash refuses a
// living node beside which it cannot work.
func (s *Store) Join(ctx context.Context, self Node, clash func(Node) error, receive func(message string)) (int64, error) {
	n, err := writeValue(ctx, s, func(tx *tx) (int64, error) {
		others, err := nodes(tx)
		for _, other := range others {
			if err == nil && other.Silence < Lease {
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

// Membership is how a cluster stands.
type Membership struct {
	// Nodes has the eldest first.
	Nodes, Evicted []Node
	// Open counts the runs that have not ended.
	Open int
	// Ready is set if some run waits for a worker.
	Ready bool
}

// RenewLease renews this node's lease. With expel set, it also removes the nodes whose
// leases have run out, and frees their runs; but not after a Lapse of its own, since
// it may be the database that stood still.
func (s *Store) RenewLease(ctx context.Context, evict bool) (Membership, error) {
	return writeValue(ctx, s, func(tx *tx) (membership Membership, err error) {
		listed, err := nodes(tx)
		if err == nil {
			err = tx.exec(`UPDATE nodes SET seen_at = `+serverNow+` WHERE n = ?`, tx.node)
		}
		lapsed := slices.ContainsFunc(listed, func(n Node) bool { return n.N == tx.node && n.Silence >= MaxOwnSilence })
		for _, n := range listed {
			if !evict || lapsed || n.Silence < Lease {
				membership.Nodes = append(membership.Nodes, n)
			} else if membership.Evicted = append(membership.Evicted, n); err == nil {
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

// Leave hands this node's runs to the others at once. It can write no more.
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

// fence refuses every write of a node that has been expelled.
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

// Evicted is closed when this node finds that the others have given it up.
func (s *Store) Evicted() <-chan struct{} { return s.writer.evicted }

// RunOwner returns the node that works on a run, or 0.
func (s *Store) RunOwner(ctx context.Context, runID string) (int64, error) {
	return one(s.reader(ctx), scalar[int64], `SELECT coalesce(max(node), 0) FROM queue WHERE run = (SELECT n FROM runs WHERE id = ?) AND status = 'claimed'`, runID)
}
