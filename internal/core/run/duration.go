package run

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Duration is a time.Duration that is written as text, and that knows days.
type Duration time.Duration

const day = 24 * time.Hour

// DurationOf returns a count of units. It stays between zero and the longest duration, where
// arithmetic on durations would overflow and so turn a long wait into none.
func DurationOf(count float64, unit time.Duration) time.Duration {
	nanoseconds := count * float64(unit)
	switch {
	case nanoseconds >= math.MaxInt64:
		return math.MaxInt64
	case nanoseconds > 0:
		return time.Duration(nanoseconds)
	}
	return 0
}

// AddDurations returns the sum of two durations that are not negative, or the longest duration if
// that is less.
func AddDurations(a, b time.Duration) time.Duration { return a + min(b, math.MaxInt64-a) }

func (d Duration) String() string {
	t := time.Duration(d)
	if t > 0 && t%day == 0 {
		return fmt.Sprintf("%dd", t/day)
	}
	s := t.String()
	if t >= time.Minute && t%time.Minute == 0 {
		s = strings.TrimSuffix(s, "0s")
	}
	if t >= time.Hour && t%time.Hour == 0 {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	t, err := time.ParseDuration(string(text))
	if days, ok := strings.CutSuffix(string(text), "d"); ok {
		var n uint64
		n, err = strconv.ParseUint(days, 10, 64)
		t = time.Duration(n) * day
		if n > uint64(math.MaxInt64/day) {
			t = -1
		}
	}
	if err != nil || t < 0 {
		return fmt.Errorf("%q is not a duration: write one like 30s, 10m, 2h or 90d, of at most 292 years", Clip(string(text), 40))
	}
	*d = Duration(t)
	return nil
}
