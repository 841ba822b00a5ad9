// Package admission bounds the memory that clients can make this process hold, however
// many they are: in what they send, in what they do not read, and before they are known.
// What is small is not counted.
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

// Sending counts a write until done is called. If too much waits to be read, the oldest
// writes have their drop called, which must not block.
func Sending(size int, drop func()) (done func()) {
	if size <= small {
		return func() {}
	}
	return unread.enter(size, drop)
}

// Copy encodes one client's copy of an event. A copy is counted only once it is made, so
// a crowd makes no more at a time than there are processors. encode must not block.
func Copy(encode func() []byte) []byte {
	copying <- struct{}{}
	defer func() { <-copying }()
	return encode()
}

// writeTimeout is how long a client has to take a write.
const writeTimeout = time.Minute

// Write sends part of a response at once. It fails if the client is too slow to take it.
func Write(w http.ResponseWriter, data []byte) error {
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
	defer Sending(cap(data), func() { _ = control.SetWriteDeadline(time.Now()) })()
	if _, err := w.Write(data); err != nil {
		return err
	}
	return control.Flush()
}
