package store

import (
	"context"
	"sync"
	"time"
)

// Topic is a kind of change that can be watched.
type Topic string

// The topics, each with what its key names.
const (
	ChangedQueue    Topic = "q" // none: another node has made a run ready
	ChangedRun      Topic = "r" // a Span: another node has stored events
	ChangedCancel   Topic = "x" // a run that has been asked to end
	ChangedApproval Topic = "p" // an approval
	ChangedCallback Topic = "c" // a run whose callback has come
	ChangedLetter   Topic = "l" // a channel whose outbox has changed
	ChangedAgent    Topic = "a" // an agent
	ChangedToken    Topic = "t" // a token that has ended
	ChangedSchedule Topic = "s" // a schedule
)

// maxUnread is how many keys may wait for a watcher before they give way to "".
const maxUnread = 16 << 10

type change struct {
	topic Topic
	key   string
}

// tell has a change announced on every node, if the transaction commits.
func (t *tx) tell(topic Topic, key string) { t.changes = append(t.changes, change{topic, key}) }

// feed hands committed changes to watchers.
type feed struct {
	life     context.Context
	end      context.CancelFunc
	watching sync.WaitGroup

	mu       sync.Mutex
	watchers map[Topic][]*watcher
}

type watcher struct {
	unread []string // guarded by feed.mu
	ready  chan struct{}
}

func newFeed() *feed {
	f := &feed{watchers: map[Topic][]*watcher{}}
	f.life, f.end = context.WithCancel(context.Background())
	return f
}

// Watch has changed called with the key of each change that any node commits, in order,
// until the store is closed. The key "" says that anything may have changed: news was
// lost, or an earlier call failed.
func (s *Store) Watch(topic Topic, changed func(ctx context.Context, key string) error) {
	f, w := s.feed, &watcher{ready: make(chan struct{}, 1)}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.watchers[topic] = append(f.watchers[topic], w)
	f.watching.Go(func() {
		for retry := (<-chan time.Time)(nil); ; {
			var keys []string
			select {
			case <-f.life.Done():
				return
			case <-retry:
				keys, retry = []string{""}, nil
			case <-w.ready:
				f.mu.Lock()
				keys, w.unread = w.unread, nil
				f.mu.Unlock()
			}
			for _, key := range keys {
				if changed(f.life, key) != nil && retry == nil {
					retry = time.After(time.Second)
				}
			}
		}
	})
}

func (f *feed) publish(changes ...change) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range changes {
		for _, w := range f.watchers[c.topic] {
			w.add(c.key)
		}
	}
}

// lost tells every watcher that it may have missed something.
func (f *feed) lost() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, watchers := range f.watchers {
		for _, w := range watchers {
			w.add("")
		}
	}
}

func (w *watcher) add(key string) {
	switch n := len(w.unread); {
	case n == maxUnread:
		w.unread = []string{""}
	case n == 0 || w.unread[n-1] != key:
		w.unread = append(w.unread, key)
	}
	select {
	case w.ready <- struct{}{}:
	default:
	}
}

func (f *feed) close() {
	f.end()
	f.watching.Wait()
}
