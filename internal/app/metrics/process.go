package metrics

import (
	"fmt"
	"os"
	"runtime"
	"runtime/metrics"
	"syscall"
	"time"
)

var started = time.Now()

// process describes this process, under the names that dashboards expect. What the
// system does not tell, as macOS does not its resident memory, is left out.
func process() []Family {
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(heap)
	families := []Family{
		{"go_goroutines", Gauge, "Goroutines that exist.", One(runtime.NumGoroutine())},
		{"go_memstats_heap_alloc_bytes", Gauge, "Heap in use, with garbage.", One(heap[0].Value.Uint64())},
		{"go_gc_heap_live_bytes", Gauge, "Heap that the last collection found live.", One(heap[1].Value.Uint64())},
		{"process_start_time_seconds", Gauge, "When the process started.", One(started.Unix())},
	}
	var used syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &used) == nil {
		families = append(families, Family{"process_cpu_seconds_total", Counter, "Processor time used.", One(time.Duration(used.Utime.Nano() + used.Stime.Nano()).Seconds())})
	}
	var most syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &most) == nil {
		families = append(families, Family{"process_max_fds", Gauge, "The limit on open files.", One(most.Cur)})
	}
	if open, err := os.ReadDir("/dev/fd"); err == nil {
		families = append(families, Family{"process_open_fds", Gauge, "Open files.", One(len(open))})
	}
	var size, resident int
	if statm, err := os.ReadFile("/proc/self/statm"); err == nil {
		_, _ = fmt.Sscan(string(statm), &size, &resident)
		families = append(families, Family{"process_resident_memory_bytes", Gauge, "Resident memory.", One(resident * os.Getpagesize())})
	}
	return families
}
