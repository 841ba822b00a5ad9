package admission

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"
)

var unauthenticated = evictingPool{capacity: 2048}

// TrackUnauthenticated counts a connection as unauthenticated until untrack is called. When there
// are too many, the oldest have their drop called, which must not block.
func TrackUnauthenticated(drop func()) (untrack func()) { return unauthenticated.add(1, drop) }

// trackedConns maps each net.Conn that counts as unauthenticated to its untrack function.
var trackedConns sync.Map

type connKey struct{}

// LimitConnections sets a server's read and idle timeouts, and counts each of its connections as
// unauthenticated except while it serves a request that was passed to MarkAuthenticated.
func LimitConnections(s *http.Server) *http.Server {
	// ReadTimeout covers the headers, and any body that the server drains because no handler read
	// it. A handler that accepts a large body sets its own deadline.
	s.ReadTimeout = 10 * time.Second
	s.IdleTimeout = 2 * time.Minute
	s.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, conn)
	}
	s.ConnState = func(conn net.Conn, state http.ConnState) {
		untrackConn(conn)
		if state != http.StateHijacked && state != http.StateClosed {
			trackedConns.Store(conn, TrackUnauthenticated(func() { go conn.Close() })) //nolint:errcheck // it is being dropped
		}
	}
	return s
}

// MarkAuthenticated records that a request has a valid credential, so that its connection is not dropped as
// unauthenticated.
func MarkAuthenticated(r *http.Request) {
	if conn, ok := r.Context().Value(connKey{}).(net.Conn); ok {
		untrackConn(conn)
	}
}

func untrackConn(conn net.Conn) {
	if untrack, ok := trackedConns.LoadAndDelete(conn); ok {
		untrack.(func())()
	}
}
