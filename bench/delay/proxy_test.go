package delay

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"reins/internal/testkit/expect"
)

// startEcho returns a proxy to an echo server, and a connection through the proxy.
func startEcho(t testing.TB) (*Proxy, *net.TCPConn) {
	listener := expect.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = io.Copy(conn, conn)
			_ = conn.Close()
		}
	}()
	return connect(t, "tcp", listener.Addr().String())
}

func connect(t testing.TB, network, server string) (*Proxy, *net.TCPConn) {
	p := expect.Must(Start(network, server))
	t.Cleanup(p.Close)
	conn := expect.Must(net.Dial("tcp", p.Addr()))
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return p, conn.(*net.TCPConn)
}

func ping(conn net.Conn) time.Duration {
	began := time.Now()
	data := []byte{1}
	expect.Must(conn.Write(data))
	expect.Must(conn.Read(data))
	return time.Since(began)
}

func TestEachRoundTripIsDelayedAndCounted(t *testing.T) {
	p, conn := startEcho(t)
	ping(conn)
	p.SetOneWay(500 * time.Microsecond)
	for range 20 {
		expect.Equal(t, "the round trip takes a millisecond or more", ping(conn) >= time.Millisecond, true)
	}
	expect.Equal(t, "round trips", p.RoundTrips(), 21)
}

func TestPipelinedRequestsAreOneRoundTrip(t *testing.T) {
	p, conn := startEcho(t)
	p.SetOneWay(500 * time.Millisecond)
	for range 3 {
		expect.Must(conn.Write([]byte{1}))
		time.Sleep(time.Millisecond) // so that the proxy reads them separately
	}
	expect.Must(io.ReadFull(conn, make([]byte, 3)))
	expect.Equal(t, "round trips", p.RoundTrips(), 1)
}

func TestBytesKeepTheirOrderWhileTheDelayChanges(t *testing.T) {
	p, conn := startEcho(t)
	sent := make([]byte, 4<<20)
	_, _ = rand.Read(sent)
	go func() {
		for piece := range slices.Chunk(sent, 10_000) {
			p.SetOneWay(time.Duration(piece[0]%3) * time.Millisecond)
			_, _ = conn.Write(piece)
		}
		_ = conn.CloseWrite()
	}()
	expect.Equal(t, "the echo is complete and in order", bytes.Equal(expect.Must(io.ReadAll(conn)), sent), true)
}

func TestCloseDoesNotWaitForDelayedBytes(t *testing.T) {
	p, conn := startEcho(t)
	p.SetOneWay(time.Hour)
	expect.Must(conn.Write([]byte{1}))
	for p.RoundTrips() == 0 {
		time.Sleep(time.Millisecond)
	}
	p.Close()
}

func TestAClientIsDisconnectedIfTheServerIsDown(t *testing.T) {
	_, conn := connect(t, "unix", filepath.Join(t.TempDir(), "absent"))
	expect.Equal(t, "bytes received", len(expect.Must(io.ReadAll(conn))), 0)
}

// BenchmarkRoundTrip shows the proxy's accuracy: the medians should differ by twice the one-way delay.
func BenchmarkRoundTrip(b *testing.B) {
	for _, oneWay := range []time.Duration{0, 500 * time.Microsecond, 2 * time.Millisecond} {
		b.Run(oneWay.String(), func(b *testing.B) {
			p, conn := startEcho(b)
			p.SetOneWay(oneWay)
			var times []time.Duration
			for b.Loop() {
				times = append(times, ping(conn))
			}
			slices.Sort(times)
			b.ReportMetric(float64(times[len(times)/2].Microseconds()), "µs-p50")
		})
	}
}
