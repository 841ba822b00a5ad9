package sandbox

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	cgroupRoot        = "/sys/fs/cgroup"
	childCgroupPrefix = "reins-child-"
	// ownLeaf is the cgroup that Reins moves into. Under cgroup v2, one that has processes cannot limit
	// its children.
	ownLeaf = "reins-main"
	// maxPIDs is the largest value that pids.max takes.
	maxPIDs = 4 << 20
)

// cgroup is the cgroup of one child, beneath Reins's own. The zero value is none, and does nothing.
type cgroup struct {
	Dir    string
	Memory bool // it limits memory as well as processes
}

// ownCgroup returns the folder of the cgroup that counts this process's tasks, or "" if there is none.
func ownCgroup() (dir string, v2 bool) {
	text, _ := os.ReadFile("/proc/self/cgroup")
	return parseCgroup(string(text))
}

func parseCgroup(text string) (dir string, v2 bool) {
	for line := range strings.Lines(text) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		switch {
		case len(fields) < 3 || strings.HasPrefix(fields[2], "/.."):
		case fields[1] == "pids":
			return filepath.Join(cgroupRoot, "pids", fields[2]), false
		case fields[1] == "":
			dir = filepath.Join(cgroupRoot, fields[2])
		}
	}
	return dir, dir != ""
}

// newCgroup names a cgroup for a child. Under cgroup v1 it limits only processes, and usually only root
// can create it.
func newCgroup() cgroup {
	dir, v2 := ownCgroup()
	if v2 {
		dir = delegatedCgroup()
	}
	if dir == "" {
		return cgroup{}
	}
	sweepOnce.Do(func() { removeAbandonedCgroups(dir) })
	return cgroup{Dir: filepath.Join(dir, childCgroupPrefix+rand.Text()), Memory: v2}
}

var sweepOnce sync.Once

// removeAbandonedCgroups removes the cgroups of keepers that were killed together with their Reins. The
// kernel refuses to remove one that has a process, and one that is about to get its first is too new.
func removeAbandonedCgroups(dir string) {
	paths, _ := filepath.Glob(filepath.Join(dir, childCgroupPrefix+"*"))
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) > time.Minute {
			cgroup{Dir: path}.remove()
		}
	}
}

// delegatedCgroup returns the v2 cgroup in which Reins may make its children's, or "".
var delegatedCgroup = sync.OnceValue(func() string {
	dir, _ := ownCgroup()
	if !takeOver(dir, os.Getpid()) {
		return ""
	}
	return dir
})

// takeOver moves a process into a leaf of its cgroup, and turns on the limits for the leaf's siblings.
// It leaves alone a cgroup that has other processes, or that the process may not write.
func takeOver(dir string, pid int) bool {
	parent := cgroup{Dir: dir}
	controllers := strings.Fields(parent.read("cgroup.controllers"))
	if parent.read("cgroup.procs") != strconv.Itoa(pid) || !slices.Contains(controllers, "memory") || !slices.Contains(controllers, "pids") {
		return false
	}
	leaf := cgroup{Dir: filepath.Join(dir, ownLeaf)}
	return leaf.create(pid) == nil && parent.write("cgroup.subtree_control", "+memory +pids") == nil
}

// create makes the cgroup, and moves a process into it.
func (c cgroup) create(pid int) error {
	if c.Dir == "" {
		return nil
	}
	if err := os.Mkdir(c.Dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	err := c.write("cgroup.procs", pid)
	if err != nil {
		c.remove()
	}
	return err
}

func (c cgroup) remove() {
	if c.Dir != "" {
		_ = syscall.Rmdir(c.Dir)
	}
}

func (c cgroup) setLimits(l Limits) error {
	if c.Dir != "" && l.Processes > 0 {
		if err := c.write("pids.max", min(l.Processes+processMargin, maxPIDs)); err != nil {
			return err
		}
	}
	if !c.Memory || l.Memory == 0 {
		return nil
	}
	_ = c.write("memory.swap.max", 0) // missing on a kernel that does not count swap
	return c.write("memory.max", l.Memory)
}

// refusedProcess reports whether the kernel has refused the tree a process or a thread.
func (c cgroup) refusedProcess() bool { return c.Dir != "" && c.happened("pids.events", "max") }

// ranOutOfMemory reports whether the tree has needed more than its memory.max.
func (c cgroup) ranOutOfMemory() bool { return c.Memory && c.happened("memory.events", "oom") }

func (c cgroup) happened(file, event string) bool { return numberAfter(c.read(file), event) > 0 }

func (c cgroup) read(file string) string {
	text, _ := os.ReadFile(filepath.Join(c.Dir, file))
	return strings.TrimSpace(string(text))
}

func (c cgroup) write(file string, value any) error {
	return os.WriteFile(filepath.Join(c.Dir, file), fmt.Append(nil, value), 0o644)
}

// freeProcesses returns how many more processes and threads this process's cgroups allow.
func freeProcesses() int {
	free := math.MaxInt
	for dir, _ := ownCgroup(); isWithin(dir, cgroupRoot); dir = filepath.Dir(dir) {
		c := cgroup{Dir: dir}
		if limit, err := strconv.Atoi(c.read("pids.max")); err == nil {
			current, _ := strconv.Atoi(c.read("pids.current"))
			free = min(free, limit-current)
		}
	}
	return free
}

// wordAfter returns the word that follows a label in one of the kernel's files, or "".
func wordAfter(text, label string) string {
	words := strings.Fields(text)
	i := slices.Index(words, label)
	if i < 0 || i+1 == len(words) {
		return ""
	}
	return words[i+1]
}

// numberAfter is wordAfter for a number, and returns 0 if there is none.
func numberAfter(text, label string) int64 {
	n, _ := strconv.ParseInt(wordAfter(text, label), 10, 64)
	return n
}
