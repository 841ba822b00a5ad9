package sandbox

import (
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

func selfPath() string {
	path, _ := os.Executable()
	return path
}

// adoptOrphans does nothing, because launchd adopts every orphan on macOS.
func adoptOrphans() error { return nil }

// adoptsOrphans says that a keeper without children may still have descendants.
const adoptsOrphans = false

// taskInfo is the kernel's struct proc_taskinfo.
type taskInfo struct {
	_, resident, userTime, systemTime, _, _ uint64
	_                                       [9]int32
	threads, _, _                           int32
}

// The arguments of the proc_info system call that ask for a taskInfo.
const (
	callPIDInfo    = 2
	flavorTaskInfo = 4
)

func (tree) processes() (all []processInfo) {
	list, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for _, p := range list {
		var task taskInfo // stays zero for another user's process
		_, _, _ = syscall.Syscall6(syscall.SYS_PROC_INFO, callPIDInfo, uintptr(p.Proc.P_pid), flavorTaskInfo, 0, uintptr(unsafe.Pointer(&task)), unsafe.Sizeof(task))
		all = append(all, processInfo{
			pid: int(p.Proc.P_pid), parent: int(p.Eproc.Ppid), group: int(p.Eproc.Pgid),
			threads: max(1, int(task.threads)), resident: int64(task.resident), activity: int64(task.userTime + task.systemTime),
		})
	}
	return all
}

func (tree) ownMemory(p processInfo) (anonymous, shared int64) { return p.resident, 0 }

// deletedFiles finds none on macOS, where only the disk's reserve stops files that no folder lists.
func (tree) deletedFiles(processInfo) []fs.FileInfo { return nil }

// startTime returns a token for when a process started, or "" if there is no such process.
func startTime(pid int) string {
	p, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil || int(p.Proc.P_pid) != pid {
		return ""
	}
	return fmt.Sprintf("%d.%06d", p.Proc.P_starttime.Sec, p.Proc.P_starttime.Usec)
}
