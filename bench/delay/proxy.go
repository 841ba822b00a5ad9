// Package delay is a loopback TCP proxy that delays traffic and counts round trips. Benchmarks and
// tests use it to put a local database at a distance.
package delay

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	chunkBytes = 32 << 10
	// maxChunks is how many reads can be in flight in one direction of a connection. At the limit the
	// proxy stops reading, so a slow receiver slows the sender as it would with no proxy.
	maxChunks = 256
)

// Proxy forwards each connection to one server. Bytes keep their order, even when the delay changes.
type Proxy struct {
	network, server string
	listener        net.Listener
	cancel          context.CancelFunc
	tasks           sync.WaitGroup

	oneWay     atomic.Int64 // a time.Duration
	roundTrips atomic.Int64
}

// Start listens on a free loopback port, with no delay. network ("tcp" or "unix") and server are as
// for net.Dial. If the server cannot be reached, the proxy closes the client's connection.
func Start(network, server string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	p := &Proxy{network: network, server: server, listener: listener, cancel: cancel}
	p.tasks.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				_ = listener.Close() // later clients are refused, and do not hang
				return
			}
			p.tasks.Go(func() { p.serve(ctx, client) })
		}
	})
	return p, nil
}

// Addr returns the host and port that clients connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// SetOneWay sets the delay in each direction, so a round trip takes 2*d longer. It applies to the bytes
// that the proxy reads afterwards, on all connections.
func (p *Proxy) SetOneWay(d time.Duration) { p.oneWay.Store(int64(d)) }

// RoundTrips returns how often a client has sent bytes on a new connection, or on one where the server
// sent last. Requests that are pipelined before any response count once.
func (p *Proxy) RoundTrips() int64 { return p.roundTrips.Load() }

// Close closes the listener and all connections, and waits for the proxy's goroutines.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.cancel()
	p.tasks.Wait()
}

func (p *Proxy) serve(ctx context.Context, client net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = client.Close() })
	server, err := new(net.Dialer).DialContext(ctx, p.network, p.server)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })

	var clientSentLast atomic.Bool
	var responses sync.WaitGroup
	responses.Go(func() {
		p.forward(ctx, client, server, func() { clientSentLast.Store(false) })
	})
	p.forward(ctx, server, client, func() {
		if !clientSentLast.Swap(true) {
			p.roundTrips.Add(1)
		}
	})
	responses.Wait()
}

// chunk is the result of one read, and the time at which to write it.
type chunk struct {
	data []byte
	due  time.Time
}

// forward copies one direction of a connection, and calls onRead after each read. When src ends, forward
// writes what is still in flight and then closes the writing side of dst.
func (p *Proxy) forward(ctx context.Context, dst, src net.Conn, onRead func()) {
	defer func() { _ = dst.(interface{ CloseWrite() error }).CloseWrite() }()
	timer, err := newTimer()
	if err != nil {
		return
	}
	defer timer.close()
	defer context.AfterFunc(ctx, timer.close)()

	write := func(data []byte) {
		if _, err := dst.Write(data); err != nil {
			_ = src.SetReadDeadline(time.Now()) // ends the read loop
		}
	}
	queue := make(chan chunk, maxChunks)
	var inFlight atomic.Int64
	var writer sync.WaitGroup
	defer writer.Wait()
	defer close(queue)
	writer.Go(func() {
		for c := range queue {
			timer.sleep(time.Until(c.due))
			write(c.data)
			inFlight.Add(-1)
		}
	})

	buffer := make([]byte, chunkBytes)
	for {
		n, err := src.Read(buffer)
		if err != nil {
			return
		}
		onRead()
		delay := time.Duration(p.oneWay.Load())
		if delay == 0 && inFlight.Load() == 0 {
			write(buffer[:n]) // saves a copy and a goroutine switch
			continue
		}
		inFlight.Add(1)
		queue <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
	}
}
