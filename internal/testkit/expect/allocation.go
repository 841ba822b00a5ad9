package expect

import (
	"runtime"
	"testing"
)

// AllocatesAtMost fails the test if do allocates more than limit bytes in total. Unlike time, the
// bytes allocated measure work on a busy machine too. No other test may run in parallel.
func AllocatesAtMost(t testing.TB, limit uint64, do func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	do()
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > limit {
		t.Errorf("allocated %d MiB, want at most %d MiB", allocated>>20, limit>>20)
	}
}
