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
	// maxIncoming is for all large requests together. Each takes several times its size to decode and store.
	maxIncoming = 32 << 20
	// turnWait is how long a large request waits for others to be dealt with.
	turnWait    = 5 * time.Second
	readTimeout = 2 * time.Minute
	// These bound what is still taken of a refused body.
	maxDiscarded = 64 << 20
	discardWait  = 5 * time.Second
)

var incoming = semaphore.NewWeighted(maxIncoming)

// ErrBusy refuses a large request whose turn has not come in time.
var ErrBusy error = &run.Error{Code: run.CodeUnavailable, Message: "too many large requests are being read: try again in a moment"}

// Read reads a message of up to limit bytes, or of size if that is not negative. A large
// one waits its turn, which lasts until done is called: once it has been stored or refused.
func Read(ctx context.Context, from io.Reader, size, limit int64) (data []byte, done func(), err error) {
	if size > limit {
		return nil, func() {}, &http.MaxBytesError{Limit: limit}
	}
	from = io.LimitReader(from, limit+1)
	body := bytes.NewBuffer(make([]byte, 0, min(max(size, 0), small)+bytes.MinRead))
	turn := int64(0)
	// One of unknown size asks for twice as much each time that it has outgrown its turn.
	for allowed := int64(small); ; {
		_, err = body.ReadFrom(io.LimitReader(from, allowed+1-int64(body.Len())))
		if err != nil || int64(body.Len()) <= allowed || allowed >= limit {
			break
		}
		if allowed < size {
			allowed = size
		} else {
			allowed = min(2*allowed, limit)
		}
		err = await(ctx, allowed-turn)
		if err != nil {
			break
		}
		turn = allowed
		body.Grow(int(allowed) - body.Len() + bytes.MinRead)
	}
	done = sync.OnceFunc(func() { incoming.Release(turn) })
	if int64(body.Len()) > limit {
		err = &http.MaxBytesError{Limit: limit}
	}
	if err != nil {
		done()
		return nil, done, err
	}
	return body.Bytes(), done, nil
}

func await(ctx context.Context, n int64) error {
	ctx, cancel := context.WithTimeout(ctx, turnWait)
	defer cancel()
	if incoming.Acquire(ctx, n) != nil {
		return ErrBusy
	}
	return nil
}

// Body is Read for an HTTP request. tooLarge is the error for one over the limit.
func Body(w http.ResponseWriter, r *http.Request, limit int64, tooLarge error) (data []byte, done func(), err error) {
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

// Discard reads the rest of a body that is to be refused. Many clients read no answer
// until they have sent it all, and would see a broken connection in place of the reason.
func Discard(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength > maxDiscarded || r.Header.Get("Expect") != "" {
		return
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(discardWait))
	_, _ = io.CopyN(io.Discard, r.Body, maxDiscarded)
}
