package discord

import (
	"maps"
	"sync"
	"time"
)

// everyRoute is the route of the global limit.
const everyRoute = ""

// limits remembers which routes Discord has closed, and until when. It bans an
// address that keeps running into them.
type limits struct {
	mu    sync.Mutex
	until map[string]time.Time
}

// wait is positive while a route is closed.
func (l *limits) wait(route string) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return max(time.Until(l.until[route]), time.Until(l.until[everyRoute]))
}

func (l *limits) hold(route string, wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.until == nil {
		l.until = map[string]time.Time{}
	}
	now := time.Now()
	maps.DeleteFunc(l.until, func(_ string, end time.Time) bool { return end.Before(now) })
	if end := now.Add(wait); end.After(l.until[route]) {
		l.until[route] = end
	}
}
