package channel

import (
	"errors"
	"fmt"
	"time"
)

// ErrUnlinked is returned by a Linker that has no account.
var ErrUnlinked = errors.New("no account is linked")

// Fault is a failure that is known to have had no effect.
type Fault struct {
	// Final says that trying again will not help.
	Final bool
	// After is how long the service asked to be left alone, if it did.
	After time.Duration
	err   error
}

func (f *Fault) Error() string { return f.err.Error() }
func (f *Fault) Unwrap() error { return f.err }

// Refused makes the Fault of a request that the service will never take. For a
// send, bad credentials are not that: the message must wait until they are mended.
func Refused(format string, args ...any) error {
	return &Fault{Final: true, err: fmt.Errorf(format, args...)}
}

// Retryable makes the Fault of a request that may work another time.
func Retryable(after time.Duration, format string, args ...any) error {
	return &Fault{After: after, err: fmt.Errorf(format, args...)}
}

// Harmless makes a Fault of the error of a step that comes before the send
// itself, such as getting a token, and so cannot have sent anything.
func Harmless(err error) error {
	if _, known := errors.AsType[*Fault](err); known || err == nil {
		return err
	}
	return Retryable(0, "%w", err)
}
