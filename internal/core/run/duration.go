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
