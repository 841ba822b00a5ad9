package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const platformNote = ""

// readFootprint sums the footprints of a process group's members.
func readFootprint(group int) (f footprint, err error) {
	entries, err := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, notProcess := strconv.Atoi(entry.Name())
		if its, _ := unix.Getpgid(pid); notProcess != nil || its != group {
			continue
		}
		dir := "/proc/" + entry.Name()
		f.rss += readProcStatus(dir, "VmRSS") / 1024
		f.anon += readProcStatus(dir, "RssAnon") / 1024
		f.peak += readProcStatus(dir, "VmHWM") / 1024
		threads, _ := filepath.Glob(dir + "/task/*")
		for _, thread := range threads {
			f.wakeups += readProcStatus(thread, "voluntary_ctxt_switches")
		}
	}
	if err == nil && f.rss == 0 {
		err = fmt.Errorf("process %d has ended", group)
	}
	return f, err
}

// cpuMillis returns the user and system CPU time of some processes and their children, whether those
// are running or have exited.
func cpuMillis(pids ...int) (total float64) {
	const millisPerTick = 10 // USER_HZ is 100
	files, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, file := range files {
		stat, _ := os.ReadFile(file)
		// The command's name, in parentheses, may contain spaces. The fields after it start at proc(5)'s third.
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if len(fields) < 15 {
			continue // the process has just exited
		}
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
		parent, _ := strconv.Atoi(fields[1])
		if !slices.Contains(pids, pid) && !slices.Contains(pids, parent) {
			continue
		}
		for _, field := range fields[11:15] { // utime, stime, cutime and cstime
			ticks, _ := strconv.ParseFloat(field, 64)
			total += ticks * millisPerTick
		}
	}
	return total
}

// readProcStatus returns a numeric field of dir/status, or 0 if the process has exited.
func readProcStatus(dir, field string) (value float64) {
	text, _ := os.ReadFile(dir + "/status")
	_, rest, _ := strings.Cut(string(text), "\n"+field+":")
	_, _ = fmt.Sscan(rest, &value)
	return value
}

// isTmpfs reports whether a folder is on a file system where fsync does nothing.
func isTmpfs(dir string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) == nil && fs.Type == unix.TMPFS_MAGIC
}
