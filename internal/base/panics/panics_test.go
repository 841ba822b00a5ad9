package panics_test

import (
	"io"
	"log/slog"
	"strings"
	"testing"

	"reins/internal/base/panics"
	"reins/internal/testkit/expect"
)

func TestAPanicBecomesAnErrorAndIsLoggedOnce(t *testing.T) {
	var log strings.Builder
	panics.LogTo(slog.New(slog.NewTextHandler(&log, nil)))
	expect.Equal(t, "an ordinary error", panics.Catch(func() error { return io.EOF }), io.EOF)
	expect.OK(t, panics.CatchFunc(func() {}))
	expect.Equal(t, "the log without a panic", log.String(), "")

	err := panics.Catch(func() error {
		return panics.CatchFunc(func() { panic("boom") })
	})
	expect.Equal(t, "the error", err, panics.ErrCaught)
	expect.Equal(t, "log entries", strings.Count(log.String(), "\n"), 1)
	expect.Contains(t, log.String(), "boom", "panics_test.go")
}
