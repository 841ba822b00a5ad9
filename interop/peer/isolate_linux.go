package peer

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// isolatedVariable is set in the environment of the child process that Isolate starts.
const isolatedVariable = "REINS_PEERS_ISOLATED"

// Isolate moves the program into a network namespace that has only loopback. It re-executes the
// program in the namespace and exits with the child's status, so it returns nil only in the child.
// Call it before anything that must not happen twice.
func Isolate() error {
	if os.Getenv(isolatedVariable) != "" {
		return raiseLoopback()
	}
	// The child builds Reins but has no network, so download the modules first.
	if out, err := exec.Command("go", "list", "-deps", "reins/cmd/reins").CombinedOutput(); err != nil {
		return fmt.Errorf("fetch modules: %w\n%s", err, out)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Env = append(os.Environ(), isolatedVariable+"=1")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET, Pdeathsig: unix.SIGTERM}
	if uid := os.Getuid(); uid != 0 {
		gid := os.Getgid()
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		cmd.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_NET_ADMIN}
	}
	runtime.LockOSThread()                               // Pdeathsig fires when the starting thread ends
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // the child gets Ctrl-C too, and cleans up
	err = cmd.Run()
	if cmd.ProcessState == nil {
		return fmt.Errorf("make a network namespace, which needs root or unprivileged user namespaces: %w", err)
	}
	os.Exit(cmd.ProcessState.ExitCode())
	return nil
}

func raiseLoopback() error {
	if !isIsolated() {
		return errors.New("there is a network beside loopback: unset " + isolatedVariable)
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	lo, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	lo.SetUint16(unix.IFF_UP)
	if err := unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, lo); err != nil {
		return fmt.Errorf("bring up loopback in the namespace: %w", err)
	}
	return nil
}

// isIsolated reports whether this is Isolate's child, and loopback is the only interface that is
// up. Interfaces that are down are ignored, because some kernels put tunnel devices in every
// namespace.
func isIsolated() bool {
	all, err := net.Interfaces()
	return err == nil && os.Getenv(isolatedVariable) != "" && !slices.ContainsFunc(all, func(i net.Interface) bool {
		return i.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp
	})
}
