//go:build !linux

package delay

import (
	"sync"
	"time"
)

// timer uses Go's own timers. On macOS they wait in kevent, whose timeout is in nanoseconds.
type timer struct {
	closed chan struct{}
	close  func()
}

func newTimer() (*timer, error) {
	closed := make(chan struct{})
	return &timer{closed, sync.OnceFunc(func() { close(closed) })}, nil
}

// sleep returns after d, or as soon as the timer is closed.
func (t *timer) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-t.closed:
	}
}
