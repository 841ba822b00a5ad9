package channel

import (
	"errors"
	"fmt"
	"time"
)

// ErrUnlinked is returned by a Linker that has no account.
var ErrUnlinked = errors.New("no account is linked")

// Fault is a failed request that is known to have had no effect.
type Fault struct {
	// Final means that a retry will not help.
	Final bool
	// After is the wait that the service asked for, or zero.
	After time.Duration
	err   error
}

func (f *Fault) Error() string { return f.err.Error() }
func (f *Fault) Unwrap() error { return f.err }

// Refused returns a permanent ServiceError. Send must not use it for bad credentials, because the
// message should stay queued until they are fixed.
func Refused(format string, args ...any) error {
	return &Fault{Final: true, err: fmt.Errorf(format, args...)}
}

// Retryable returns a ServiceError for a request that may succeed later.
func Retryable(after time.Duration, format string, args ...any) error {
	return &Fault{After: after, err: fmt.Errorf(format, args...)}
}

// Harmless marks an error from a step before the send, such as getting a token, as retryable. It
// returns nil or a ServiceError unchanged.
func Harmless(err error) error {
	if _, known := errors.AsType[*Fault](err); known || err == nil {
		return err
	}
	return Retryable(0, "%w", err)
}
