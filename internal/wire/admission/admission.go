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

const maxUncounted = 64 << 10

var (
	unread  = evictingPool{capacity: 48 << 20}
	copying = make(chan struct{}, runtime.GOMAXPROCS(0))
)

// evictingPool has a fixed capacity, and makes space for a new entry by evicting the oldest.
// Stalled clients therefore cannot make other clients wait.
type evictingPool struct {
	capacity int

	mu      sync.Mutex
	used    int
	entries list.List
}

type poolEntry struct {
	size  int
	evict func()
}

func (p *evictingPool) add(size int, evict func()) (remove func()) {
	entry := &poolEntry{size, evict}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.used += size
	for p.used > p.capacity && p.entries.Len() > 0 {
		oldest := p.entries.Remove(p.entries.Front()).(*poolEntry)
		p.used -= oldest.size
		oldest.size = 0
		oldest.evict()
	}
	element := p.entries.PushBack(entry)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.used -= entry.size
		entry.size = 0
		p.entries.Remove(element)
	}
}

// TrackWrite counts a write of size bytes until done is called. When too many bytes are unread, the
// oldest writes have their drop called, which must not block.
func TrackWrite(size int, drop func()) (done func()) {
	if size <= maxUncounted {
		return func() {}
	}
	return unread.add(size, drop)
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
	defer TrackWrite(cap(data), func() { _ = control.SetWriteDeadline(time.Now()) })()
	if _, err := w.Write(data); err != nil {
		return err
	}
	return control.Flush()
}
