// Package wake lets one goroutine wake another, and sleep in a way that can be interrupted.
package wake

import (
	"context"
	"time"
)

// Signal wakes the receiver of c, a channel with a buffer of one. It never blocks: if a signal is
// already waiting, the two merge.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Sleep waits for d, or until early receives or is closed. It returns an error only if ctx has
// ended.
func Sleep(ctx context.Context, d time.Duration, early <-chan struct{}) error {
	select {
	case <-ctx.Done():
	case <-early:
	case <-time.After(d):
	}
	return context.Cause(ctx)
}

// IsClosed reports whether c, a channel on which nothing is sent, has been closed.
func IsClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
