// Package wake has the two ways in which goroutines here wait for something to do.
package wake

import (
	"context"
	"time"
)

// Up tells whoever receives from c, which has room for one, that there is news. It never
// blocks, and news that has not been heard yet stands for all that follows it.
func Up(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// After waits for a time, or until early receives or is closed. It fails if ctx has ended.
func After(ctx context.Context, d time.Duration, early <-chan struct{}) error {
	select {
	case <-ctx.Done():
	case <-early:
	case <-time.After(d):
	}
	return context.Cause(ctx)
}
