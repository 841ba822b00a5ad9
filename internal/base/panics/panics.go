// Package panics turns a panic into an error, so that a bug fails one piece of work and not the
// whole process.
package panics

import (
	"cmp"
	"errors"
	"log/slog"
	"runtime/debug"
	"sync/atomic"
)

// ErrCaught is what Catch returns after a panic. It leaves out the panic's value, which may hold a
// secret, so it can be shown to anybody.
var ErrCaught = errors.New("internal error (a panic): the log has the cause")

var logger atomic.Pointer[slog.Logger]

// LogTo sets where the whole process logs its panics. Until then, Catch uses slog's default logger.
func LogTo(log *slog.Logger) { logger.Store(log) }

// Catch returns work's error. If work panics, Catch logs the value and the stack, and returns
// ErrCaught. It covers only the calling goroutine, and work must release its locks with defer.
func Catch(work func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			cmp.Or(logger.Load(), slog.Default()).Error("a panic was caught", "panic", p, "stack", string(debug.Stack()))
			err = ErrCaught
		}
	}()
	return work()
}

// CatchFunc is Catch for work that has no error of its own.
func CatchFunc(work func()) error {
	return Catch(func() error {
		work()
		return nil
	})
}
