package sandbox

import (
	"fmt"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// devices are the only device files that a child can open.
var devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"}

// systemPaths are readable by every child.
var systemPaths = []string{
	"/bin", "/sbin", "/lib", "/lib32", "/lib64", "/usr", "/opt", "/nix/store", "/etc",
	"/etc/resolv.conf", // often a link into /run
	"/sys/devices/system/cpu", "/sys/fs/cgroup", "/sys/kernel/mm/transparent_hugepage",
}

// viewHandles are what the launcher opens in an isolated child's view, and sends to the keeper.
var viewHandles = []string{"/proc", sharedMemory, "/proc/thread-self/ns/mnt"}

// mountNamespace keeps the child's mount namespace until the keeper exits. Without it, the program's
// exit would wait for the kernel to unmount everything.
var mountNamespace *os.File //nolint:unused // holding it is its use

// confine applies the plan's restrictions to the calling thread, and to any program that it execs.
// It returns the files that the keeper must pass to useHandles.
func confine(pl *plan) (handles []*os.File, err error) {
	if pl.Isolated {
		if err := enterMountView(*pl); err != nil {
			return nil, fmt.Errorf("make its view of the files: %w", err)
		}
		for _, path := range viewHandles {
			handle, err := os.Open(path)
			if err != nil {
				return nil, err
			}
			handles = append(handles, handle)
		}
	}
	if err := dropPrivileges(); err != nil {
		return nil, err
	}
	abi := landlockABI()
	if err := applyLandlock(*pl, abi); err != nil {
		return nil, fmt.Errorf("apply Landlock: %w", err)
	}
	listener, err := applySeccomp(seccompRules(*pl, abi), pl.KeeperConnects)
	if listener != nil {
		handles = append(handles, listener)
	}
	return handles, err
}

// useHandles is the keeper's part of confine.
func useHandles(pl plan, handles []*os.File, m *monitor) {
	switch {
	case pl.Isolated:
		m.tree.proc = handles[0]
		m.sharedMemory = handles[1]
		mountNamespace = handles[2]
	case pl.KeeperConnects:
		go answerConnects(handles[0], pl.Connect)
	}
}

// raiseOOMScore makes the kernel kill the child before Reins when memory runs out.
func raiseOOMScore() { _ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0) }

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
func openPath(path string) (fd int, isDir bool, err error) { return openPathAt(unix.AT_FDCWD, path, 0) }

// openPathAt is openPath relative to a folder. With O_NOFOLLOW, it opens a last element that is a link.
func openPathAt(dir int, path string, flags uint64) (fd int, isDir bool, err error) {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC | flags, Resolve: unix.RESOLVE_NO_SYMLINKS}
	fd, err = unix.Openat2(dir, path, &how)
	if err != nil {
		return -1, false, &os.PathError{Op: "open", Path: path, Err: err}
	}
	var info unix.Stat_t
	isDir = unix.Fstat(fd, &info) == nil && info.Mode&unix.S_IFMT == unix.S_IFDIR
	return fd, isDir, nil
}
