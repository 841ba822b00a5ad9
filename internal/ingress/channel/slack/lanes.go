package slack

import (
	"context"
	"sync"
)

// maxInHand is how many envelopes may be read and not yet acknowledged.
const maxInHand = 256

// lanes runs each chat's work in order, and different chats' side by side.
type lanes struct {
	sync.WaitGroup
	inHand chan struct{}

	mu sync.Mutex
	// last has, for each busy chat, a channel that is closed once its latest work is done.
	last map[string]chan struct{}
}

func newLanes() *lanes {
	return &lanes{inHand: make(chan struct{}, maxInHand), last: map[string]chan struct{}{}}
}

// add waits only for room. Work that has not begun when ctx ends is dropped.
func (l *lanes) add(ctx context.Context, chat string, work func()) {
	select {
	case l.inHand <- struct{}{}:
	case <-ctx.Done():
		return
	}
	done := make(chan struct{})
	l.mu.Lock()
	before := l.last[chat]
	l.last[chat] = done
	l.mu.Unlock()

	l.Go(func() {
		if before != nil {
			<-before
		}
		if ctx.Err() == nil {
			work()
		}
		l.mu.Lock()
		if l.last[chat] == done {
			delete(l.last, chat)
		}
		l.mu.Unlock()
		close(done)
		<-l.inHand
	})
}
