package app

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

const (
	// restAfter is how long after the start, or the last run's end, the memory of a busy
	// spell is given back. An idle program collects no garbage, so Go would take minutes.
	restAfter = 5 * time.Second
	// leastHeadroom is how much may be allocated between collections, however little is
	// live. By Go's own rule, a gateway with a few MiB live would collect every few runs.
	leastHeadroom = 24 << 20
)

// paceCollector keeps to leastHeadroom for the life of the process, unless GOGC is set.
var paceCollector = sync.OnceFunc(func() {
	if os.Getenv("GOGC") != "" {
		return
	}
	var adjust func(struct{})
	adjust = func(struct{}) {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		// Go's least heap is 4 MiB, and it scales that by the percentage too.
		debug.SetGCPercent(int(max(100, 100*leastHeadroom/max(4<<20, live[0].Value.Uint64()))))
		runtime.AddCleanup(new([64]byte), adjust, struct{}{}) // runs after the next collection
	}
	adjust(struct{}{})
})

// rester returns the function that says that there has been work.
func rester() (worked func()) {
	paceCollector()
	rest := time.AfterFunc(restAfter, debug.FreeOSMemory)
	return func() { rest.Reset(restAfter) }
}
