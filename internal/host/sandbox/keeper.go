package sandbox

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"reins/internal/base/wake"
)

const (
	// killInterval is how often SIGKILL is repeated, to catch processes that were forked meanwhile.
	killInterval = 10 * time.Millisecond
	// killTimeout limits the wait for a process that cannot be killed, such as one that is stuck in
	// a driver or was started by sudo.
	killTimeout = 5 * time.Second
)

// keeper supervises one program's process tree.
type keeper struct {
	child    int // the program's pid and process group
	isolated bool
	exitCode int // the program's exit code, once exited is closed
	exited   chan struct{}
	empty    chan struct{} // closed when the keeper has no child left
}

// runKeeper is the keeper's main function, and returns the program's exit code. The keeper forwards
// SIGTERM to the tree, and kills the tree when the control socket closes.
func runKeeper(pl plan, control *net.UnixConn) int {
	defer removeHome(pl.Home)
	term := make(chan os.Signal, 1)
	signal.Notify(term, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)

	k := &keeper{isolated: pl.Isolated, exited: make(chan struct{}), empty: make(chan struct{})}
	defer relayAll(hostListeners(pl))()
	listeners, err := k.start(pl)
	if err != nil {
		startReport{Error: err.Error()}.send(control, nil)
		return exitFailed
	}
	started := startReport{Child: identify(k.child)} // before waitForChildren can free the pid
	go k.waitForChildren()
	started.send(control, listeners)

	disconnected := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, control)
		close(disconnected)
	}()
	select {
	case <-k.exited:
	case <-disconnected:
	case <-term:
		k.signal(syscall.SIGTERM)
		select {
		case <-k.empty:
		case <-disconnected:
		}
	}
	k.killTree()
	if wake.IsClosed(k.exited) {
		return k.exitCode
	}
	return 128 + int(syscall.SIGKILL)
}

// hostListeners returns the listeners that Reins opened on the host for the Listen ports. An
// isolated keeper inherits them as the descriptors after controlFD.
func hostListeners(pl plan) (files []*os.File) {
	if !pl.Isolated {
		return nil
	}
	for i := range pl.Listen {
		fd := controlFD + 1 + i
		syscall.CloseOnExec(fd)
		files = append(files, os.NewFile(uintptr(fd), "listener"))
	}
	return files
}

// start runs the launcher, and returns once the program is running. It returns listeners on the
// Connect ports of the private network, for Reins to relay.
func (k *keeper) start(pl plan) (listeners []*os.File, err error) {
	if err := adoptOrphans(); err != nil {
		return nil, err
	}
	if pl.Isolated && !pl.Network {
		if err := bringUpLoopback(); err != nil {
			return nil, fmt.Errorf("bring up the child's loopback: %w", err)
		}
		listeners, err = listenAll(pl.Connect)
		if err != nil {
			return nil, err
		}
	}
	cmd := reexec(launcherRole, launcherAttr(pl))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	control, err := spawn(cmd, pl)
	if err != nil {
		return nil, err
	}
	defer func() { _ = control.Close() }()
	if reason, err := io.ReadAll(control); err != nil || len(reason) > 0 {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, errors.Join(errors.New(string(reason)), err)
	}
	k.child = cmd.Process.Pid
	return listeners, nil
}

// waitForChildren reaps the program and every orphan that the keeper adopts.
func (k *keeper) waitForChildren() {
	defer close(k.empty)
	for running := true; ; {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if err != nil && err != syscall.EINTR {
			return
		}
		if running && pid == k.child {
			running = false
			k.exitCode = exitCode(status)
			close(k.exited)
		}
	}
}

// killTree kills the tree and waits for it to be gone.
func (k *keeper) killTree() {
	limit := time.After(killTimeout)
	for {
		k.signal(syscall.SIGKILL)
		select {
		case <-k.empty:
			return
		case <-limit:
			return
		case <-time.After(killInterval):
		}
	}
}

func (k *keeper) signal(sig syscall.Signal) {
	if k.isolated && os.Getpid() == 1 {
		_ = syscall.Kill(-1, sig) // every other process in the keeper's PID namespace
		return
	}
	signalTree(os.Getpid(), k.child, sig)
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
