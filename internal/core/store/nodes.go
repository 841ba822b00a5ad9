package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"reins/internal/base/encrypt"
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

// membershipLock is taken by every write that adds or removes a node, or releases its runs.
const membershipLock = "membership"

func askNodes(q querier) *result[Node] {
	return ask(q, func(n *Node) []any {
		return []any{&n.N, &n.Name, &n.DataDirID, &n.Version, &n.KeyDigest, &n.TokenDigest, flag{&n.MayLead}, millis{&n.JoinedAt}, (*int64)(&n.Silence)}
	}, `SELECT n, name, data_dir_id, version, key_digest, token_digest, may_lead, joined_at, (`+serverNow+` - seen_at) * 1000000 FROM nodes ORDER BY n`)
}

// Shared reports whether other nodes can use the database too.
func (s *Store) Shared() bool { return s.dialect.shared }

// Nodes returns the nodes whose leases are valid, the oldest first.
func (s *Store) Nodes(ctx context.Context) (living []Node, err error) {
	if !s.Shared() {
		return nil, nil
	}
	listed, err := askNodes(s.reader(ctx)).all()
	for _, n := range listed {
		if n.Silence < LeaseDuration {
			living = append(living, n)
		}
	}
	return living, err
}

// Join registers this process as a node, replacing any earlier node with the same data folder, and
// returns its number. clash may refuse a live node that is incompatible. From then on the store
// hears of other nodes' changes, and calls receive with each message for this node, or with nil if
// some may have been lost. Messages are encrypted with secretKey. An evicted node cannot write.
func (s *Store) Join(ctx context.Context, self Node, secretKey string, clash func(Node) error, receive func(message []byte)) (int64, error) {
	n, err := writeValue(ctx, s, alone(membershipLock), func(tx *tx) (int64, error) {
		others, err := askNodes(tx).all()
		for _, other := range others {
			if err == nil && other.Silence < LeaseDuration {
				err = clash(other)
			}
		}
		if err != nil {
			return 0, err
		}
		tx.exec(`DELETE FROM nodes WHERE data_dir_id = ? OR name = ?`, self.DataDirID, self.Name)
		tx.exec(clearMailbox)
		tx.publishToOthers(ChangedNodes, "")
		return one(tx, scalar[int64], `INSERT INTO nodes (name, data_dir_id, version, key_digest, token_digest, may_lead, polls, joined_at, seen_at)
			VALUES (?, ?, ?, ?, ?, ?, ?, ?, `+serverNow+`) RETURNING n`,
			self.Name, self.DataDirID, self.Version, self.KeyDigest, self.TokenDigest, bit(self.MayLead), bit(s.pooled), run.Now())
	})
	if err != nil {
		return 0, err
	}
	joined := member{n, encrypt.NewAEAD(secretKey, "reins node messages")}
	s.writer.member.Store(&joined)
	return n, s.listen(ctx, joined, receive)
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
	// While it evicts nobody, which is nearly always, a renewal adds no round trip to its batch.
	m, err := writeValue(ctx, s, interleaved(), func(tx *tx) (m Membership, err error) {
		listed := askNodes(tx)
		tx.exec(`UPDATE nodes SET seen_at = `+serverNow+` WHERE n = ?`, tx.node)
		counts := ask(tx, func(m *Membership) []any { return []any{&m.Open, flag{&m.Ready}} }, `SELECT (`+countOpen+`), EXISTS (`+selectReady+`)`)
		m, err = counts.one()
		m.Nodes = listed.rows
		return m, err
	})
	expired := func(n Node) bool { return n.Silence >= LeaseDuration }
	lapsed := func(n Node) bool { return n.N == s.writer.member.Load().n && n.Silence >= MaxOwnSilence }
	if err != nil || !evict || !slices.ContainsFunc(m.Nodes, expired) || slices.ContainsFunc(m.Nodes, lapsed) {
		return m, err
	}
	gone, err := writeValue(ctx, s, alone(membershipLock), func(tx *tx) ([]int64, error) {
		// This waits for each such node's open transaction, and spares a node that has renewed after all.
		return tx.removeNodes(`seen_at <= `+serverNow+` - ? AND n = ANY (?)`, LeaseDuration.Milliseconds(), numbersOf(m.Nodes, expired))
	})
	m.Nodes = slices.DeleteFunc(m.Nodes, func(n Node) bool {
		if slices.Contains(gone, n.N) {
			m.Evicted = append(m.Evicted, n)
		}
		return slices.Contains(gone, n.N)
	})
	return m, err
}

func numbersOf(nodes []Node, match func(Node) bool) (numbers []int64) {
	for _, n := range nodes {
		if match(n) {
			numbers = append(numbers, n.N)
		}
	}
	return numbers
}

// Leave removes this node and releases its runs at once. The node cannot write afterwards.
func (s *Store) Leave(ctx context.Context) error {
	return s.write(ctx, alone(membershipLock), func(tx *tx) error {
		_, err := tx.removeNodes(`n = ?`, tx.node)
		return err
	})
}

// removeNodes removes the nodes that match, releases their runs, and returns their numbers.
func (t *tx) removeNodes(where string, args ...any) ([]int64, error) {
	gone, err := all(t, scalar[int64], `DELETE FROM nodes WHERE `+where+` RETURNING n`, args...)
	if len(gone) == 0 {
		return nil, err
	}
	t.publishToOthers(ChangedNodes, "")
	t.exec(clearMailbox)
	return gone, t.release(gone[0], nil)
}

var errEvicted = fmt.Errorf("%w", run.ErrStopping)

// fence fails the batch if this node has been evicted. Otherwise its lock on the node's row makes an
// eviction wait until the batch has ended. The node's next batch waits for it too, and so sees this
// one's outcome even if the connection broke during the COMMIT.
func (t *tx) fence() {
	if t.node == 0 {
		return
	}
	t.send(statement{`SELECT 1 FROM nodes WHERE n = ? FOR NO KEY UPDATE`, []any{t.node}, func(r rows) error {
		if !r.Next() {
			return cmp.Or(r.Err(), errEvicted)
		}
		return nil
	}})
}

// Evicted is closed when this node finds that it has been evicted.
func (s *Store) Evicted() <-chan struct{} { return s.writer.evicted }

// RunOwner returns the node that has claimed a run, or 0.
func (s *Store) RunOwner(ctx context.Context, runID string) (int64, error) {
	return one(s.reader(ctx), scalar[int64], `SELECT coalesce(max(node), 0) FROM queue WHERE run = (SELECT n FROM runs WHERE id = ?) AND status = 'claimed'`, runID)
}
