package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"reins/internal/core/run"
)

const (
	// A child must leave a tenth of a disk free, or maxReserve if that is less, for the database.
	maxReserve = 1 << 30
	// reservedInodes is the same for the number of files.
	reservedInodes = 1000
	// fullDiskAllowance is what a child may add to a disk that is already within its reserve, so that a
	// command can still clear it up.
	fullDiskAllowance = 1 << 20
	// fastestWrite is the bytes a second that the keeper assumes a child can write.
	fastestWrite = 8 << 30
	// clockSlack allows for file times, which come from a coarser clock than the keeper's.
	clockSlack = 20 * time.Millisecond
)

// disk is a file system that holds a writable path.
type disk struct {
	path                 string
	dir                  *os.File
	onlyScratch          bool  // it holds only the temporary folder, as a small /tmp does
	free, freeInodes     int64 // at the last check
	floor, floorOfInodes int64 // the least that the child must leave
}

func (d *disk) measure() (size int64) {
	var info unix.Statfs_t
	if unix.Fstatfs(int(d.dir.Fd()), &info) != nil {
		return 0
	}
	d.free = int64(info.Bavail) * int64(info.Bsize) //nolint:unconvert // the types differ on macOS
	d.freeInodes = int64(info.Ffree)
	return int64(info.Blocks) * int64(info.Bsize) //nolint:unconvert // the types differ on macOS
}

// diskMonitor measures what a child adds to its disks. Walking its folders is slow, so the monitor
// watches free space, and walks only when enough has gone for the child to have passed its limit.
type diskMonitor struct {
	limits  Limits
	folders []string
	disks   map[uint64]*disk // by device
	started time.Time
	added   int64      // the most that the child can have added, apart from what a walk is counting
	walk    chan int64 // delivers what a walk found; nil unless a walk is under way
}

func newDiskMonitor(pl plan) *diskMonitor {
	m := &diskMonitor{limits: pl.Limits, folders: outermost(pl.Writable), disks: map[uint64]*disk{}, started: time.Now().Add(-clockSlack)}
	if pl.Limits.Disk == 0 {
		return m
	}
	for _, path := range pl.Writable {
		info, err := os.Stat(path)
		if err != nil || !info.IsDir() && !info.Mode().IsRegular() || m.disks[device(info)] != nil {
			continue
		}
		dir, err := os.Open(path)
		if err != nil {
			continue
		}
		d := &disk{path: path, dir: dir, onlyScratch: path == pl.Scratch} // Scratch is the last of Writable
		size := d.measure()
		d.floor = min(maxReserve, size/10, max(d.free-fullDiskAllowance, d.free/2))
		d.floorOfInodes = min(reservedInodes, d.freeInodes/2)
		m.disks[device(info)] = d
	}
	return m
}

func device(info fs.FileInfo) uint64 { return uint64(info.Sys().(*syscall.Stat_t).Dev) } //nolint:unconvert // its type differs on macOS

// timeToFill is the least time in which the child could reach a disk's reserve.
func (m *diskMonitor) timeToFill() time.Duration {
	room := int64(math.MaxInt64)
	for _, d := range m.disks {
		room = min(room, d.free-d.floor)
	}
	return run.DurationOf(float64(room)/fastestWrite, time.Second)
}

// largestFile returns a size for RLIMIT_FSIZE, if a disk has so little room that one file could fill
// it between two checks. A file of that size ends halfway into the reserve.
func (m *diskMonitor) largestFile() (size int64, ok bool) {
	size = 2 * maxReserve
	for _, d := range m.disks {
		if d.floor > 0 && !d.onlyScratch {
			size = min(size, d.free-d.floor/2)
		}
	}
	return size, size < 2*maxReserve
}

// check returns an error if the child has passed its limit, or is busy while a disk is within its
// reserve. An idle child cannot be the one that is filling the disk.
func (m *diskMonitor) check(t tree, sharedMemory int64, busy bool) error {
	for _, d := range m.disks {
		before := d.free
		d.measure()
		m.added += max(before-d.free, 0) // another program's deletions must not hide the child's writes
		if busy && (d.free < d.floor || d.freeInodes < d.floorOfInodes) {
			return fmt.Errorf("the disk that holds %s is nearly full, and Reins keeps the rest for itself: free some space, since no sandbox.disk allows more", d.path)
		}
	}
	if m.limits.Disk == 0 {
		return nil
	}
	select {
	case found := <-m.walk:
		return m.endWalk(found, sharedMemory)
	default:
	}
	if m.walk == nil && m.added+sharedMemory > m.limits.Disk {
		// The walk runs beside the other checks, which must not wait for it.
		walk := make(chan int64, 1)
		go func(most int64) { walk <- m.changedBytes(t, most) }(m.added)
		m.walk = walk
		m.added = 0
	}
	return nil
}

func (m *diskMonitor) endWalk(found, sharedMemory int64) error {
	m.walk = nil
	m.added += found
	if found+sharedMemory > m.limits.Disk {
		return m.limits.diskError()
	}
	return nil
}

// lastCheck is check, but waits for its walks.
func (m *diskMonitor) lastCheck(t tree, sharedMemory int64) error {
	if m.walk != nil {
		if err := m.endWalk(<-m.walk, sharedMemory); err != nil {
			return err
		}
	}
	if err := m.check(t, sharedMemory, true); err != nil || m.walk == nil {
		return err
	}
	return m.endWalk(<-m.walk, sharedMemory)
}

// changedBytes returns the space, up to most, of the files in the writable folders that have changed
// since the start, and of the deleted files that the tree holds open. A changed folder that cannot be
// read could hide anything, and counts as most.
func (m *diskMonitor) changedBytes(t tree, most int64) (total int64) {
	seen := map[[2]uint64]bool{}
	count := func(info fs.FileInfo) {
		stat := info.Sys().(*syscall.Stat_t)
		id := [2]uint64{device(info), stat.Ino}
		if changeTime(stat).After(m.started) && !seen[id] {
			seen[id] = true
			total += stat.Blocks * 512
		}
	}
	for _, p := range t.members() {
		for _, info := range t.deletedFiles(p) {
			count(info)
		}
	}
	for _, folder := range m.folders {
		_ = filepath.WalkDir(folder, func(path string, _ fs.DirEntry, walkErr error) error {
			info, err := os.Lstat(path)
			if err == nil {
				count(info)
			}
			unreadable := err != nil || walkErr != nil && changeTime(info.Sys().(*syscall.Stat_t)).After(m.started)
			if unreadable && !errors.Is(errors.Join(err, walkErr), fs.ErrNotExist) {
				total = most
			}
			if total >= most {
				return fs.SkipAll
			}
			return nil
		})
	}
	return min(total, most)
}
