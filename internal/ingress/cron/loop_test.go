package cron

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"reins/internal/testkit/expect"
)

func TestSleepNoticesAClockThatIsSetAndIsOtherwiseIdle(t *testing.T) {
	for name, want := range map[string]struct {
		due, step, slept time.Duration
		checks           int
	}{
		"nothing is due":     {slept: 24 * time.Hour},
		"on time":            {due: 150 * time.Second, slept: 150 * time.Second, checks: 3},
		"after a suspension": {due: 8 * time.Hour, step: 9 * time.Hour, slept: time.Minute, checks: 1},
		"set back":           {due: 8 * time.Hour, step: -time.Hour, slept: time.Minute, checks: 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			checks := 0
			c := &Scheduler{now: func() time.Time {
				if time.Since(began) == 0 {
					return began
				}
				checks++
				return time.Now().Add(want.step)
			}}
			var until time.Time
			if want.due > 0 {
				until = began.Add(want.due)
			}
			day, cancel := context.WithTimeout(t.Context(), 24*time.Hour)
			defer cancel()
			c.sleep(day, until, nil)
			expect.Equal(t, name, time.Since(began), want.slept)
			expect.Equal(t, name+": looks at the clock", checks, want.checks)
		})
	}
}
