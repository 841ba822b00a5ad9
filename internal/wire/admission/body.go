package admission

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"reins/internal/core/run"
)

const (
	// maxIncoming bounds all large requests together. Decoding and storing a request takes several
	// times its size.
	maxIncoming = 32 << 20
	// quotaTimeout is how long a large request waits for its share of maxIncoming.
	quotaTimeout = 5 * time.Second
	readTimeout  = 2 * time.Minute
	// These bound how much of a rejected body Discard reads, and for how long.
	maxDiscarded   = 64 << 20
	discardTimeout = 5 * time.Second
)

var incoming = semaphore.NewWeighted(maxIncoming)

// ErrBusy rejects a large request for which no memory became free in time.
var ErrBusy error = &run.Error{Code: run.CodeUnavailable, Message: "too many large requests are being read: try again in a moment"}

// Read reads a message of at most limit bytes. size is the declared length, or negative if it is
// unknown. A large message first waits for a share of maxIncoming. The caller releases that share
// by calling done, once the message has been stored or rejected.
func Read(ctx context.Context, from io.Reader, size, limit int64) (data []byte, done func(), err error) {
	if size > limit {
		return nil, func() {}, &http.MaxBytesError{Limit: limit}
	}
	from = io.LimitReader(from, limit+1)
	body := bytes.NewBuffer(make([]byte, 0, min(max(size, 0), maxUncounted)+bytes.MinRead))
	acquired := int64(0)
	// A message of unknown size doubles its share each time that it outgrows it.
	for allowed := int64(maxUncounted); ; {
		_, err = body.ReadFrom(io.LimitReader(from, allowed+1-int64(body.Len())))
		if err != nil || int64(body.Len()) <= allowed || allowed >= limit {
			break
		}
		if allowed < size {
			allowed = size
		} else {
			allowed = min(2*allowed, limit)
		}
		err = acquireQuota(ctx, allowed-acquired)
		if err != nil {
			break
		}
		acquired = allowed
		body.Grow(int(allowed) - body.Len() + bytes.MinRead)
	}
	done = sync.OnceFunc(func() { incoming.Release(acquired) })
	if int64(body.Len()) > limit {
		err = &http.MaxBytesError{Limit: limit}
	}
	if err != nil {
		done()
		return nil, done, err
	}
	return body.Bytes(), done, nil
}

func acquireQuota(ctx context.Context, n int64) error {
	ctx, cancel := context.WithTimeout(ctx, quotaTimeout)
	defer cancel()
	if incoming.Acquire(ctx, n) != nil {
		return ErrBusy
	}
	return nil
}

// ReadBody is Read for an HTTP request's body. It returns tooLarge for a body over the limit.
func ReadBody(w http.ResponseWriter, r *http.Request, limit int64, tooLarge error) (data []byte, done func(), err error) {
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(readTimeout))
	data, done, err = Read(r.Context(), r.Body, r.ContentLength, limit)
	switch _, over := errors.AsType[*http.MaxBytesError](err); {
	case err == nil:
		_ = control.SetReadDeadline(time.Time{})
	case over:
		err = tooLarge
		Discard(w, r)
	case errors.Is(err, ErrBusy):
		Discard(w, r)
	default:
		err = run.Errorf(run.CodeInvalid, "the request's body did not arrive whole: send it again")
	}
	return data, done, err
}

// Discard drains the body of a request that is about to be rejected. Many clients read the response
// only after sending the whole body, and would otherwise see a broken connection and not the error.
func Discard(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength > maxDiscarded || r.Header.Get("Expect") != "" {
		return
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(discardTimeout))
	_, _ = io.CopyN(io.Discard, r.Body, maxDiscarded)
}
