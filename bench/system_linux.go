package main

import (
	"fmt"
	"os"
	"path/filepath"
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
