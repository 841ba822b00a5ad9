// Package pressure bounds the memory that clients can make this process hold, however
// many they are: in what they send, in what they do not read, and before they are known.
// What is small is not counted.
package pressure

import (
	"container/list"
	"net"
	"net/http"
	"sync"
	"time"
)

const small = 64 << 10

var (
	unread    = room{size: 48 << 20}
	strangers = room{size: 2048}
)

// room holds so much, and makes way for more by turning out whoever came first. So
// those who stall cannot keep anybody else waiting.
type room struct {
	size int

	mu     sync.Mutex
	used   int
	guests list.List
}

type guest struct {
	size    int
	turnOut func()
}

func (r *room) enter(size int, turnOut func()) (leave func()) {
	g := &guest{size, turnOut}
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.used += size; r.used > r.size && r.guests.Len() > 0; {
		first := r.guests.Remove(r.guests.Front()).(*guest)
		r.used, first.size = r.used-first.size, 0
		first.turnOut()
	}
	place := r.guests.PushBack(g)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.used, g.size = r.used-g.size, 0
		r.guests.Remove(place)
	}
}

// Sending counts a write until done is called. If too much waits to be read, the oldest
// writes have their drop called, which must not block.
func Sending(size int, drop func()) (done func()) {
	if size <= small {
		return func() {}
	}
	return unread.enter(size, drop)
}

// writeTimeout is how long a client has to take a write.
const writeTimeout = time.Minute

// Write sends part of a response at once. It fails if the client is too slow to take it.
func Write(w http.ResponseWriter, data []byte) error {
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
	defer Sending(len(data), func() { _ = control.SetWriteDeadline(time.Now()) })()
	if _, err := w.Write(data); err != nil {
		return err
	}
	return control.Flush()
}

// Stranger counts a connection that has shown no credential, until known is called. If
// there are too many, the oldest have their drop called, which must not block.
func Stranger(drop func()) (known func()) { return strangers.enter(1, drop) }

// ConnState returns an http.Server's, for which a connection is a Stranger between requests.
func ConnState() func(net.Conn, http.ConnState) {
	var waiting sync.Map
	return func(conn net.Conn, state http.ConnState) {
		if known, ok := waiting.LoadAndDelete(conn); ok {
			known.(func())()
		}
		if state == http.StateNew || state == http.StateIdle {
			waiting.Store(conn, Stranger(func() { go conn.Close() })) //nolint:errcheck // it is being dropped
		}
	}
}
