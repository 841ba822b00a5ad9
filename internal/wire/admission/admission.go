// Package admission bounds the memory that all clients together can make this process hold: in
// request bodies, in responses that they have not read, and in unauthenticated connections.
// Messages of up to 64 KiB are not counted.
package admission

import (
	"container/list"
	"net/http"
	"runtime"
	"sync"
	"time"
)

const small = 64 << 10

var (
	unread  = room{size: 48 << 20}
	copying = make(chan struct{}, runtime.GOMAXPROCS(0))
)

// evictingPool has a fixed capacity, and makes space for a new entry by evicting the oldest.
// Stalled clients therefore cannot make other clients wait.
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
	r.used += size
	for r.used > r.size && r.guests.Len() > 0 {
		first := r.guests.Remove(r.guests.Front()).(*guest)
		r.used -= first.size
		first.size = 0
		first.turnOut()
	}
	place := r.guests.PushBack(g)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.used -= g.size
		g.size = 0
		r.guests.Remove(place)
	}
}

// Sending counts a write of size bytes until done is called. When too many bytes are unread, the
// oldest writes have their drop called, which must not block.
func Sending(size int, drop func()) (done func()) {
	if size <= small {
		return func() {}
	}
	return unread.enter(size, drop)
}

// Copy calls encode, which makes one client's copy of an event and must not block. A copy is
// counted only once it exists, so at most GOMAXPROCS calls run at a time.
func Copy(encode func() []byte) []byte {
	copying <- struct{}{}
	defer func() { <-copying }()
	return encode()
}

// writeTimeout is how long a client has to read one write.
const writeTimeout = time.Minute

// Write writes and flushes part of a response. It fails if the client reads too slowly.
func Write(w http.ResponseWriter, data []byte) error {
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
	defer Sending(cap(data), func() { _ = control.SetWriteDeadline(time.Now()) })()
	if _, err := w.Write(data); err != nil {
		return err
	}
	return control.Flush()
}
