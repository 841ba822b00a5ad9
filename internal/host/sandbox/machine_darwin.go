package sandbox

import (
	"math"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func machineMemory() uint64 {
	size, err := unix.SysctlUint64("hw.memsize")
	if err != nil {
		return math.MaxUint64
	}
	return size
}

// machineProcesses returns the number of processes that exist.
func machineProcesses() int {
	list, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	return len(list)
}

func changeTime(stat *syscall.Stat_t) time.Time { return time.Unix(stat.Ctimespec.Unix()) }
