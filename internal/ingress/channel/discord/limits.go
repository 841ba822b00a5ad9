package discord

import (
	"maps"
	"strconv"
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

// seconds reads a wait of up to a day, and gives 0 for anything else.
func seconds(text string) time.Duration {
	if s, err := strconv.ParseFloat(text, 64); err == nil && s > 0 {
		return time.Duration(min(s, 24*60*60) * float64(time.Second))
	}
	return 0
}
