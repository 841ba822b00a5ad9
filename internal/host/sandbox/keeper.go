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
)

const (
	// killInterval is how often a dying tree is searched for late forks.
	killInterval = 10 * time.Millisecond
	// killTimeout ends the wait for a process that cannot be killed, such as one
	// stuck in a device or started by sudo.
	killTimeout = 5 * time.Second
)

// keeper watches over one program's tree.
type keeper struct {
	child    int // the program's pid and process group
	isolated bool
	exitCode int // the program's exit code, once exited is closed
	exited   chan struct{}
	empty    chan struct{} // closed when the keeper has no child left
}

// runKeeper is the keeper's life. SIGTERM asks it to pass that on to the tree; the
// end of the line, to kill the tree. It returns the program's exit code.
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
	started := startReport{Child: identify(k.child)} // before collect can free the pid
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
	select {
	case <-k.exited:
		return k.exitCode
	default:
		return 128 + int(syscall.SIGKILL)
	}
}

// hostListeners returns those that Reins made on the Listen ports. They follow
// the line among an isolated keeper's descriptors.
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

// start returns once the program runs, with listeners on the Connect ports for
// Reins to relay.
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

// waitForChildren waits for the program and for every orphan that the keeper adopts.
func (k *keeper) waitForChildren() {
	defer close(k.empty)
	for running := true; ; {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if err != nil && err != syscall.EINTR {
			return
		}
		if running && pid == k.child {
			running, k.exitCode = false, exitCode(status)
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
		_ = syscall.Kill(-1, sig) // all others in the keeper's own PID namespace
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
