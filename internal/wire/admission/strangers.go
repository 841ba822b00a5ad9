package admission

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"
)

var strangers = room{size: 2048}

// TrackUnauthenticated counts a connection that has shown no credential, until known is called. If
// there are too many, the oldest have their drop called, which must not block.
func TrackUnauthenticated(drop func()) (known func()) { return strangers.enter(1, drop) }

// visits has the known function of each net.Conn that is a Stranger.
var visits sync.Map

type connKey struct{}

// Watch bounds how long a server's connections may stall, and makes each a Stranger
// except while it carries a request that is Known.
func Watch(s *http.Server) *http.Server {
	// This is for the headers, and for a body that no handler wants, which the server reads
	// to get past it. A handler that takes a large body sets a deadline of its own.
	s.ReadTimeout = 10 * time.Second
	s.IdleTimeout = 2 * time.Minute
	s.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, conn)
	}
	s.ConnState = func(conn net.Conn, state http.ConnState) {
		endVisit(conn)
		if state != http.StateHijacked && state != http.StateClosed {
			visits.Store(conn, TrackUnauthenticated(func() { go conn.Close() })) //nolint:errcheck // it is being dropped
		}
	}
	return s
}

// Known says that a request has shown a good credential.
func Known(r *http.Request) {
	if conn, ok := r.Context().Value(connKey{}).(net.Conn); ok {
		endVisit(conn)
	}
}

func endVisit(conn net.Conn) {
	if known, ok := visits.LoadAndDelete(conn); ok {
		known.(func())()
	}
}
