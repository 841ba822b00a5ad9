package sandbox

import (
	"os"
	"time"

	"reins/internal/core/run"

	"golang.org/x/sys/unix"
)

// The keeper measures a busy tree every checkInterval, or more often when a disk or Reins's cgroup has
// little room. While the tree is idle, the interval doubles up to maxCheckInterval.
const (
	minCheckInterval = 5 * time.Millisecond
	checkInterval    = 50 * time.Millisecond
	maxCheckInterval = time.Second
)

// fastestFork is the least time that the keeper assumes a child needs to start a process.
const fastestFork = 100 * time.Microsecond

// monitor measures a tree against its limits. It enforces them on any machine, but only after the fact.
// Where it can, the keeper also has the kernel refuse more, through a cgroup or an rlimit.
type monitor struct {
	limits        Limits
	tree          tree
	cgroup        cgroup
	disk          *diskMonitor
	sharedMemory  *os.File // the child's own /dev/shm, if it has one
	freeProcesses int      // in Reins's cgroups, when the keeper started

	interval time.Duration
	activity int64 // the tree's at the last check
}

// newMonitor must be called before the program runs, because it notes how full the disks are.
func newMonitor(pl plan, c cgroup, group, freeProcesses int) *monitor {
	m := &monitor{limits: pl.Limits, tree: tree{root: os.Getpid(), group: group}, cgroup: c, disk: newDiskMonitor(pl), freeProcesses: freeProcesses}
	m.interval = m.busyInterval()
	return m
}

// rlimits returns the limits that the launcher should set.
func (m *monitor) rlimits(isolated bool) (limits []rlimit) {
	if m.limits.Processes > 0 && m.cgroup.Dir == "" {
		count := m.limits.Processes + processMargin
		if !isolated { // the kernel counts all of the user's processes, which are at most all that exist
			count += machineProcesses()
		}
		limits = append(limits, rlimit{unix.RLIMIT_NPROC, uint64(count)})
	}
	if size, ok := m.disk.largestFile(); ok {
		limits = append(limits, rlimit{unix.RLIMIT_FSIZE, uint64(size)})
	}
	return limits
}

// due returns a channel that delivers when the next check is due.
func (m *monitor) due() <-chan time.Time {
	if m.limits == (Limits{}) {
		return nil
	}
	return time.After(m.interval)
}

// timeToFill is the least time in which the tree could take something that Reins needs: the last of a
// disk, or, unless the tree has a cgroup of its own, the last process that Reins's cgroup allows.
func (m *monitor) timeToFill() time.Duration {
	if m.cgroup.Dir != "" {
		return m.disk.timeToFill()
	}
	return min(m.disk.timeToFill(), run.DurationOf(float64(m.freeProcesses-m.limits.Processes)/2, fastestFork))
}

func (m *monitor) busyInterval() time.Duration {
	return min(max(m.timeToFill(), minCheckInterval), checkInterval)
}

// check returns an error if the tree has passed a limit.
func (m *monitor) check() error {
	members := m.tree.members()
	if err := m.checkProcesses(members); err != nil {
		return err
	}
	var activity int64
	for _, p := range members {
		activity += p.activity
	}
	busy := activity != m.activity
	m.activity = activity
	if err := m.disk.check(m.tree, m.sharedMemoryUsed(), busy); err != nil {
		return err
	}
	if busy {
		m.interval = m.busyInterval()
	} else {
		m.interval = min(2*m.interval, maxCheckInterval, max(m.timeToFill(), checkInterval))
	}
	return nil
}

// lastCheck is check for when the program has ended, perhaps because the kernel refused it something.
func (m *monitor) lastCheck(processesLeft bool) error {
	var members []processInfo
	if processesLeft {
		members = m.tree.members()
	}
	if err := m.checkProcesses(members); err != nil {
		return err
	}
	return m.disk.lastCheck(m.tree, m.sharedMemoryUsed())
}

func (m *monitor) checkProcesses(members []processInfo) error {
	var threads int
	var resident int64
	for _, p := range members {
		threads += p.threads
		resident += p.resident
	}
	if m.limits.Processes > 0 && (threads > m.limits.Processes || m.cgroup.refusedProcess()) {
		return m.limits.processesError()
	}
	if m.limits.Memory == 0 {
		return nil
	}
	// The resident sizes count shared pages many times, so they only say when to look closely.
	if m.cgroup.ranOutOfMemory() || resident+m.sharedMemoryUsed() > m.limits.Memory && m.memoryUsed(members) > m.limits.Memory {
		return m.limits.memoryError()
	}
	return nil
}

func (m *monitor) memoryUsed(members []processInfo) int64 {
	var anonymous, shared int64
	for _, p := range members {
		ownAnonymous, ownShared := m.tree.ownMemory(p)
		anonymous += ownAnonymous
		shared += ownShared
	}
	return anonymous + max(shared, m.sharedMemoryUsed())
}

func (m *monitor) sharedMemoryUsed() int64 {
	var info unix.Statfs_t
	if m.sharedMemory == nil || unix.Fstatfs(int(m.sharedMemory.Fd()), &info) != nil {
		return 0
	}
	return int64(info.Blocks-info.Bfree) * int64(info.Bsize) //nolint:unconvert // the types differ on macOS
}
