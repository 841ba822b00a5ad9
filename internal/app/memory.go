package app

import (
	"math"
	"os"
	"path"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"strings"
	"sync"
	"syscall"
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

// paceCollector keeps to leastHeadroom for the life of the process, unless GOGC is set,
// and collects harder as the process nears its cap.
var paceCollector = sync.OnceFunc(func() {
	if most := memoryCap(); most < math.MaxInt64 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(int64(most / 2)) // the rest is for SQLite, children, sockets and the garbage of a moment
	}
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

// memoryCap returns the least of the limits on the process's data and on its cgroups.
func memoryCap() uint64 {
	most := syscall.Rlimit{Cur: math.MaxInt64}
	_ = syscall.Getrlimit(syscall.RLIMIT_DATA, &most)
	groups, _ := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		_, group, _ := strings.Cut(strings.TrimSpace(line), ":")
		controller, dir, _ := strings.Cut(group, ":")
		file, known := map[string]string{"": "memory.max", "memory": "memory.limit_in_bytes"}[controller]
		for above := path.Clean("/" + dir); known; above = path.Dir(above) {
			text, _ := os.ReadFile(path.Join("/sys/fs/cgroup", controller, above, file))
			if limit, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 63); err == nil {
				most.Cur = min(most.Cur, limit)
			}
			known = above != "/"
		}
	}
	return most.Cur
}
