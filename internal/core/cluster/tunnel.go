package cluster

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"

	"reins/internal/base/wake"
	"reins/internal/core/run"
	"reins/internal/core/store"
)

const (
	maxTunnels = 1024
	// maxUnread is how many bytes may wait for the readers of all tunnels.
	maxUnread = 64 << 20
	// chunkBytes leaves room in a message for the header.
	chunkBytes = store.MaxMessageBytes - 32
)

// header begins each message. A message with no data closes its tunnel.
type header struct {
	From, To int64
	ID       uint64
	// Seq counts from 1 in each direction. The message that opens a tunnel has 0.
	Seq uint64
}

// tunnels are connections between nodes, carried by the store's encrypted messages.
// The type is also the net.Listener for tunnels that other nodes open. A
// tunnel that may have lost a message is closed.
type tunnels struct {
	store  *store.Store
	self   atomic.Int64
	unread atomic.Int64

	opened chan net.Conn
	closed chan struct{}
	close  func()

	mu   sync.Mutex
	open map[uint64]*tunnel
}

type tunnel struct {
	peer int64
	// remote is the end of the pipe that is relayed to and from the peer.
	remote net.Conn
	ready  chan struct{}

	// Guarded by tunnels.mu.
	next   uint64
	unread [][]byte // an empty chunk closes the tunnel
}

// tunnelConn is the local end of a tunnel.
type tunnelConn struct{ net.Conn }

func newTunnels(s *store.Store) *tunnels {
	ts := &tunnels{
		store: s, opened: make(chan net.Conn, maxTunnels), closed: make(chan struct{}), open: map[uint64]*tunnel{},
	}
	ts.close = sync.OnceFunc(func() { close(ts.closed) })
	return ts
}

func (ts *tunnels) dial(peer int64) (net.Conn, error) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if len(ts.open) >= maxTunnels {
		return nil, run.Errorf(run.CodeUnavailable, "%d requests are being passed between nodes, which is the limit", maxTunnels)
	}
	return ts.start(header{To: peer, ID: rand.Uint64()}, 1), nil
}

// start makes a tunnel whose first outgoing message has the header out, and whose first incoming
// one has the number next. The caller holds ts.mu.
func (ts *tunnels) start(out header, next uint64) net.Conn {
	near, far := net.Pipe()
	t := &tunnel{peer: out.To, remote: far, ready: make(chan struct{}, 1), next: next}
	ts.open[out.ID], out.From = t, ts.self.Load()
	go ts.sendLoop(t, out)
	go ts.receiveLoop(t, out.ID)
	return tunnelConn{near}
}

func (ts *tunnels) sendLoop(t *tunnel, h header) {
	for data := make([]byte, chunkBytes); ; h.Seq++ {
		n, _ := t.remote.Read(data)
		message, _ := binary.Append(nil, binary.BigEndian, h)
		ctx, cancel := context.WithTimeout(context.Background(), store.LeaseDuration)
		err := ts.store.Send(ctx, t.peer, append(message, data[:n]...))
		cancel()
		if err != nil || n == 0 {
			break
		}
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.abort(t)
}

func (ts *tunnels) receiveLoop(t *tunnel, id uint64) {
	for over := false; !over; {
		<-t.ready
		ts.mu.Lock()
		chunks := t.unread
		t.unread = nil
		over = len(chunks) > 0 && len(chunks[len(chunks)-1]) == 0
		if over {
			delete(ts.open, id)
		}
		ts.mu.Unlock()
		for _, chunk := range chunks {
			if len(chunk) > 0 {
				_, _ = t.remote.Write(chunk) // if its reader has gone, sendLoop finds out
				ts.unread.Add(-int64(len(chunk)))
			}
		}
	}
	_ = t.remote.Close()
}

// add passes a chunk to the tunnel's reader. The caller holds ts.mu.
func (t *tunnel) add(chunk []byte) {
	if n := len(t.unread); n == 0 || len(t.unread[n-1]) > 0 {
		t.unread = append(t.unread, chunk)
	}
	wake.Signal(t.ready)
}

// abort closes a tunnel and discards its unread data. The caller holds ts.mu.
func (ts *tunnels) abort(t *tunnel) {
	_ = t.remote.Close()
	t.add(nil)
}

// drop closes the tunnels to one node, or to all nodes if peer is 0.
func (ts *tunnels) drop(peer int64) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for _, t := range ts.open {
		if peer == 0 || t.peer == peer {
			ts.abort(t)
		}
	}
}

// receive takes a message from the store. It never blocks.
func (ts *tunnels) receive(message []byte) {
	if message == nil {
		ts.drop(0)
		return
	}
	var h header
	n, err := binary.Decode(message, binary.BigEndian, &h)
	if err != nil || h.To != ts.self.Load() {
		return
	}
	data := message[n:]
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.open[h.ID] == nil && h.Seq == 0 && len(ts.open) < maxTunnels && len(ts.opened) < cap(ts.opened) {
		ts.opened <- ts.start(header{To: h.From, ID: h.ID, Seq: 1}, 0)
	}
	switch t := ts.open[h.ID]; {
	case t == nil, len(t.unread) > 0 && len(t.unread[len(t.unread)-1]) == 0:
	case h.Seq != t.next || ts.unread.Load() > maxUnread:
		ts.abort(t)
	default:
		t.next++
		ts.unread.Add(int64(len(data)))
		t.add(data)
	}
}

// Accept implements net.Listener.
func (ts *tunnels) Accept() (net.Conn, error) {
	select {
	case conn := <-ts.opened:
		return conn, nil
	case <-ts.closed:
		return nil, net.ErrClosed
	}
}

// Close implements net.Listener.
func (ts *tunnels) Close() error {
	ts.close()
	return nil
}

// Addr implements net.Listener.
func (ts *tunnels) Addr() net.Addr { return &net.UnixAddr{Net: "tunnel"} }
