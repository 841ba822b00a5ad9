package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const unmeasured = ""

// memoryOf adds up a process group.
func memoryOf(group int) (m memory, err error) {
	entries, err := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, notProcess := strconv.Atoi(entry.Name())
		if its, _ := unix.Getpgid(pid); notProcess != nil || its != group {
			continue
		}
		status, _ := os.ReadFile("/proc/" + entry.Name() + "/status") // it may just have ended
		m.rss += mebibytes(string(status), "VmRSS")
		m.anon += mebibytes(string(status), "RssAnon")
	}
	return m, err
}

func mebibytes(status, field string) float64 {
	var kib float64
	_, rest, _ := strings.Cut(status, "\n"+field+":")
	_, _ = fmt.Sscan(rest, &kib) // a zombie has no such field
	return kib / 1024
}

// inMemory reports whether a folder is on a file system where fsync does nothing.
func inMemory(dir string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) == nil && fs.Type == unix.TMPFS_MAGIC
}
