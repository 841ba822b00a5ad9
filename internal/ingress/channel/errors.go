package channel

import (
	"errors"
	"fmt"
	"time"
)

// ErrUnlinked is returned by a Linker that has no account.
var ErrUnlinked = errors.New("no account is linked")

// ServiceError is a failed request that is known to have had no effect.
type ServiceError struct {
	// Permanent means that a retry will not help.
	Permanent bool
	// RetryAfter is the wait that the service asked for, or zero.
	RetryAfter time.Duration
	err        error
}

func (e *ServiceError) Error() string { return e.err.Error() }
func (e *ServiceError) Unwrap() error { return e.err }

// Refused returns a permanent ServiceError. Send must not use it for bad credentials, because the
// message should stay queued until they are fixed.
func Refused(format string, args ...any) error {
	return &ServiceError{Permanent: true, err: fmt.Errorf(format, args...)}
}

// Retryable returns a ServiceError for a request that may succeed later.
func Retryable(after time.Duration, format string, args ...any) error {
	return &ServiceError{RetryAfter: after, err: fmt.Errorf(format, args...)}
}

// NotSent marks an error from a step before the send, such as getting a token, as retryable. It
// returns nil or a ServiceError unchanged.
func NotSent(err error) error {
	if _, known := errors.AsType[*ServiceError](err); known || err == nil {
		return err
	}
	return Retryable(0, "%w", err)
}
