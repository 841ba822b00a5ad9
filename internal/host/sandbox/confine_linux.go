package sandbox

import (
	"fmt"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// devices are the only device files that a child can open.
var devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"}

// confine applies the plan's restrictions to the calling thread, and to any program that it execs.
func confine(pl plan) error {
	if pl.Isolated {
		if err := enterMountView(pl); err != nil {
			return fmt.Errorf("make its view of the files: %w", err)
		}
	}
	if err := dropPrivileges(); err != nil {
		return err
	}
	abi := landlockABI()
	if err := applyLandlock(pl, abi); err != nil {
		return fmt.Errorf("apply Landlock: %w", err)
	}
	return applySeccomp(seccompRules(pl, abi))
}

// dropPrivileges drops all capabilities, and marks inherited descriptors close-on-exec. With
// no_new_privs set, not even root regains capabilities on exec.
func dropPrivileges() error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	var none [2]unix.CapUserData
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
		return os.NewSyscallError("capset", err)
	}
	return os.NewSyscallError("close_range", unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC))
}

// openPath opens a path with O_PATH. It refuses symbolic links, so that a link created since the
// path was resolved cannot redirect a grant.
func openPath(path string) (fd int, isDir bool, err error) {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	fd, err = unix.Openat2(unix.AT_FDCWD, path, &how)
	if err != nil {
		return -1, false, &os.PathError{Op: "open", Path: path, Err: err}
	}
	var info unix.Stat_t
	isDir = unix.Fstat(fd, &info) == nil && info.Mode&unix.S_IFMT == unix.S_IFDIR
	return fd, isDir, nil
}
