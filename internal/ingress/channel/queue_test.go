package channel

import (
	"context"
	"testing"
	"testing/synctest"

	"reins/internal/testkit/expect"
)

func TestAChatsWorkRunsInOrderAndBesideOtherChats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := NewChatQueue()
		order := make(chan string, 4)
		release := make(chan struct{})
		q.Go(t.Context(), "a", func() { <-release })
		for _, name := range []string{"a1", "a2", "b1", "a3"} {
			go q.Do(t.Context(), name[:1], func() { order <- name })
			synctest.Wait()
		}
		close(release)
		synctest.Wait()
		expect.Equal(t, "the order", <-order+<-order+<-order+<-order, "b1a1a2a3")
		expect.Equal(t, "chats remembered", len(q.last), 0)
	})
}

func TestAFullQueueMakesItsCallerWaitAndDropsWorkAfterACancel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := NewChatQueue()
		ctx, cancel := context.WithCancel(t.Context())
		ran := 0
		for range maxQueued {
			q.Go(ctx, "a", func() {
				ran++
				<-ctx.Done()
			})
		}
		go q.Do(ctx, "b", func() { t.Error("work ran past the queue's limit") })
		synctest.Wait()
		cancel()
		q.Wait()
		expect.Equal(t, "work that ran", ran, 1)
	})
}

func TestAChatGoesOnAfterAPanic(t *testing.T) {
	q := NewChatQueue()
	ran := false
	q.Go(t.Context(), "a", func() { panic("boom") })
	q.Go(t.Context(), "a", func() { ran = true })
	q.Wait()
	expect.Equal(t, "the next work ran", ran, true)
}
