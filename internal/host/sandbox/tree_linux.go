package sandbox

import (
	"bytes"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Fields of /proc/<pid>/stat, counted from the one after the name.
const (
	statParent = 1
	statGroup  = 2
	statStart  = 19
)

// selfPath returns a path to the running binary that works even after an upgrade has replaced its
// file.
func selfPath() string { return "/proc/self/exe" }

// adoptOrphans makes this process the parent of orphaned descendants, so that they stay in the
// tree.
func adoptOrphans() error {
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

func processes() (all []processInfo) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if fields := stat(pid); fields != nil {
			parent, _ := strconv.Atoi(fields[statParent])
			group, _ := strconv.Atoi(fields[statGroup])
			all = append(all, processInfo{pid, parent, group})
		}
	}
	return all
}

// startTime returns a token for when a process started, or "" if there is no such process.
func startTime(pid int) string {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	fields := stat(pid)
	if err != nil || fields == nil {
		return ""
	}
	return string(bytes.TrimSpace(boot)) + "/" + fields[statStart]
}

func stat(pid int) []string {
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The command name is in parentheses, and may itself contain spaces and parentheses.
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	if len(fields) <= statStart {
		return nil
	}
	return fields
}
