package sandbox

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

func selfPath() string {
	path, _ := os.Executable()
	return path
}

// adoptOrphans does nothing, because launchd adopts every orphan on macOS.
func adoptOrphans() error { return nil }

func processes() (all []processInfo) {
	list, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for _, p := range list {
		all = append(all, processInfo{int(p.Proc.P_pid), int(p.Eproc.Ppid), int(p.Eproc.Pgid)})
	}
	return all
}

// startTime returns a token for when a process started, or "" if there is no such process.
func startTime(pid int) string {
	p, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil || int(p.Proc.P_pid) != pid {
		return ""
	}
	return fmt.Sprintf("%d.%06d", p.Proc.P_starttime.Sec, p.Proc.P_starttime.Usec)
}
