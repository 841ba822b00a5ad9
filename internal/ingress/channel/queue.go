package channel

import (
	"context"
	"sync"

	"reins/internal/base/panics"
)

// maxQueued is how much work a ChatQueue holds, over all chats, before its callers must wait.
const maxQueued = 256

// ChatQueue runs each chat's work in the order of its arrival, and different chats' work in
// parallel. Work that has not begun when its context ends is dropped. A panic ends only the work
// that caused it.
type ChatQueue struct {
	slots   chan struct{}
	running sync.WaitGroup

	mu   sync.Mutex
	last map[string]chan struct{} // by chat: closed when its latest work is done
}

// NewChatQueue makes an empty queue.
func NewChatQueue() *ChatQueue {
	return &ChatQueue{slots: make(chan struct{}, maxQueued), last: map[string]chan struct{}{}}
}

// Do runs work on the caller's goroutine, after the chat's earlier work.
func (q *ChatQueue) Do(ctx context.Context, chat string, work func()) { q.enqueue(ctx, chat, work)() }

// Go is Do on a new goroutine. It returns as soon as the work has its place in the queue.
func (q *ChatQueue) Go(ctx context.Context, chat string, work func()) {
	q.running.Go(q.enqueue(ctx, chat, work))
}

// Wait returns when all the work that was given to Go is done or dropped.
func (q *ChatQueue) Wait() { q.running.Wait() }

// enqueue takes a place in the chat's queue, and returns a function that waits there and runs work.
func (q *ChatQueue) enqueue(ctx context.Context, chat string, work func()) func() {
	select {
	case q.slots <- struct{}{}:
	case <-ctx.Done():
		return func() {}
	}
	done := make(chan struct{})
	q.mu.Lock()
	defer q.mu.Unlock()
	previous := q.last[chat]
	q.last[chat] = done
	return func() {
		defer q.release(chat, done)
		if previous != nil {
			<-previous
		}
		if ctx.Err() == nil {
			_ = panics.CatchFunc(work)
		}
	}
}

func (q *ChatQueue) release(chat string, done chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.last[chat] == done {
		delete(q.last, chat)
	}
	close(done)
	<-q.slots
}
