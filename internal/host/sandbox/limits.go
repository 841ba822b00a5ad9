package sandbox

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"golang.org/x/sys/unix"

	"reins/internal/core/run"
)

const (
	defaultMemory    = 8 << 30
	defaultProcesses = 4096
	defaultDisk      = 20 << 30

	// processMargin is how far the kernel's limit on processes is above the child's. It has room for
	// the threads of the keeper and the launcher, and lets the keeper see that the limit was passed.
	processMargin = 24
)

// Limits bound a child's whole tree. A field that is 0 takes its default, or sets no limit if the
// profile is Off.
type Limits struct {
	Memory    int64 // bytes in use, without the kernel's cache of files
	Disk      int64 // bytes added beneath the writable paths and in /dev/shm
	Processes int   // processes and threads at one time
}

func (l Limits) check() error {
	if l.Memory < 0 || l.Disk < 0 || l.Processes < 0 {
		return errors.New("a limit of the sandbox is negative: raise it, or leave it out")
	}
	return nil
}

func (l Limits) or(other Limits) Limits {
	return Limits{cmp.Or(l.Memory, other.Memory), cmp.Or(l.Disk, other.Disk), cmp.Or(l.Processes, other.Processes)}
}

// sharedMemorySize is the size of the child's /dev/shm. It is just enough to pass a limit.
func (l Limits) sharedMemorySize() int64 { return min(l.Memory, l.Disk, 1<<50) + 1<<20 }

// availableMemory returns the machine's memory, or the limit of this process's cgroup if that is less.
func availableMemory() uint64 {
	if limit, err := memlimit.FromCgroup(); err == nil && limit > 0 {
		return min(machineMemory(), limit)
	}
	return machineMemory()
}

// defaultLimits returns the defaults, lowered so that they leave Reins a part of the memory and the
// processes that are available.
func defaultLimits(memory uint64, processes int) Limits {
	return Limits{
		Memory:    int64(min(defaultMemory, memory/4*3) &^ (1<<20 - 1)),
		Disk:      defaultDisk,
		Processes: min(defaultProcesses, max(processes/2-processMargin, run.MinSandboxProcesses)),
	}
}

func (l Limits) memoryError() error {
	return fmt.Errorf("it used more than its %s of memory: to allow more, raise the agent's sandbox.memory", run.Size(l.Memory))
}

func (l Limits) processesError() error {
	return fmt.Errorf("it ran more than its %d processes and threads at once: to allow more, raise the agent's sandbox.processes", l.Processes)
}

func (l Limits) diskError() error {
	return fmt.Errorf("it added more than its %s of files: to allow more, raise the agent's sandbox.disk", run.Size(l.Disk))
}

// rlimit is a limit that the launcher sets on itself, and that the program inherits.
type rlimit struct {
	Resource int
	Value    uint64
}

// apply lowers the limit for good. It never raises one.
func (r rlimit) apply() error {
	var old unix.Rlimit
	if err := unix.Getrlimit(r.Resource, &old); err != nil {
		return err
	}
	return unix.Setrlimit(r.Resource, &unix.Rlimit{Cur: min(old.Cur, r.Value), Max: min(old.Max, r.Value)})
}
