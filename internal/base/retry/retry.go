// Package retry computes how long to wait before trying again. Each caller keeps its own loop,
// because only the caller knows which failures are worth another try.
package retry

import (
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"
)

// MaxAfter is the longest wait that a server can ask for.
const MaxAfter = 24 * time.Hour

// Backoff is an exponential backoff that starts at Min and doubles up to Max.
type Backoff struct{ Min, Max time.Duration }

// Delay returns the wait after a failure that followed n others in a row. It takes up to a quarter
// off at random, so that callers who failed together do not all return together.
func (b Backoff) Delay(n int) time.Duration {
	delay := b.Max
	if n := max(n, 0); b.Min <= b.Max>>n {
		delay = b.Min << n
	}
	return delay - rand.N(delay/4+1)
}

// After returns the wait that a response asks for, or 0 if it asks for none. It reads Retry-After,
// as seconds or a date, and prefers OpenAI's more precise Retry-After-Ms.
func After(h http.Header) time.Duration {
	if ms, err := strconv.ParseFloat(h.Get("Retry-After-Ms"), 64); err == nil {
		return bounded(ms / 1000)
	}
	if at, err := http.ParseTime(h.Get("Retry-After")); err == nil {
		return bounded(time.Until(at).Seconds())
	}
	return Seconds(h.Get("Retry-After"))
}

// Seconds reads a wait that is written as a number of seconds. It returns 0 for any other text.
func Seconds(text string) time.Duration {
	seconds, _ := strconv.ParseFloat(text, 64)
	return bounded(seconds)
}

func bounded(seconds float64) time.Duration {
	if seconds > 0 { // false for NaN too
		return time.Duration(min(seconds, MaxAfter.Seconds()) * float64(time.Second))
	}
	return 0
}
