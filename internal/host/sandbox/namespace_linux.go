package sandbox

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// keeperAttr puts the keeper in a new session, without a terminal. An isolated keeper also gets all
// of the child's namespaces except the mount namespace, because it must be able to remove the home.
// The user and group ids are mapped to themselves.
func keeperAttr(kind keeperKind) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Setsid: true}
	if !kind.Isolated {
		return attr
	}
	attr.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWIPC
	if kind.OwnNetwork {
		attr.Cloneflags |= unix.CLONE_NEWNET
	}
	uid, gid := os.Geteuid(), os.Getegid()
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
	attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE}
	return attr
}

// bringUpLoopback enables the loopback interface of the keeper's network namespace.
func bringUpLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}
