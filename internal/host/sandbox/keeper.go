package sandbox

import (
	"fmt"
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
	keeperSetup
	child         processID // the launcher, and then the program; its pid is also its process group
	launcher      *net.UnixConn
	memory        uint64 // what the machine, or Reins's cgroup, has
	freeProcesses int    // in Reins's cgroups

	exitCode int  // the program's exit code, once exited is closed
	alone    bool // whether the program left no other process, once exited is closed
	exited   chan struct{}
	empty    chan struct{} // closed when the keeper has no child left

	term         chan os.Signal
	disconnected chan struct{} // closed when the control socket closes
}

// runKeeper is the keeper's main function. The keeper forwards SIGTERM to the tree, and kills the
// tree when the control socket closes or the tree passes a limit.
func runKeeper(control *net.UnixConn) int {
	k := &keeper{exited: make(chan struct{}), empty: make(chan struct{}), term: make(chan os.Signal, 1), disconnected: make(chan struct{})}
	signal.Notify(k.term, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	if _, err := receive(control, &k.keeperSetup); err != nil {
		return exitFailed
	}
	err := k.prepare()
	defer k.Cgroup.remove()
	pl, files, ok := k.waitForPlan(control)
	if !ok {
		k.killTree()
		return exitFailed
	}
	stopRelays := relayAll(files[streamCount:])
	report := exitReport{Code: exitFailed}
	if err == nil {
		report, err = k.run(pl, files[:streamCount], control)
	}
	if err != nil {
		_ = send(control, startReport{Error: err.Error()})
		k.killTree()
	}
	stopRelays()
	pl.removeScratch()
	closeAll(files[:streamCount])
	_ = send(control, report)
	return report.Code
}

// prepare does all that needs no plan, so that a spare keeper has it done when the plan comes.
func (k *keeper) prepare() (err error) {
	if err := adoptOrphans(); err != nil {
		return err
	}
	if k.OwnNetwork {
		if err := bringUpLoopback(); err != nil {
			return fmt.Errorf("bring up the child's loopback: %w", err)
		}
	}
	cmd := reexec(launcherRole, &syscall.SysProcAttr{Setpgid: true})
	k.launcher, err = spawn(cmd)
	if err != nil {
		return err
	}
	k.child = identify(cmd.Process.Pid) // before waitForChildren can free the pid
	go k.waitForChildren()
	k.memory = availableMemory()
	k.freeProcesses = freeProcesses()
	if k.Cgroup.create(k.child.PID) != nil {
		k.Cgroup = cgroup{} // the keeper's own measurements still enforce the limits
	}
	return nil
}

// waitForPlan returns the plan with its files: the streams, and then the listeners that Reins opened
// on the host for the Listen ports. ok is false if the keeper should exit instead.
func (k *keeper) waitForPlan(control *net.UnixConn) (_ plan, _ []*os.File, ok bool) {
	var pl plan
	received := make(chan []*os.File, 1)
	go func() {
		defer close(k.disconnected)
		files, _ := receive(control, &pl)
		received <- files
		k.serveRequests(control)
	}()
	select {
	case files := <-received:
		return pl, files, len(files) >= streamCount
	case <-k.term:
	case <-k.exited:
	}
	return plan{}, nil, false
}

// run starts the program, tells Reins so, and returns when the tree is gone.
func (k *keeper) run(pl plan, streams []*os.File, control *net.UnixConn) (report exitReport, err error) {
	report.Code = exitFailed
	var listeners []*os.File // on the Connect ports of the private network, for Reins to relay
	if k.OwnNetwork {
		listeners, err = listenAll(pl.Connect)
		if err != nil {
			return report, err
		}
	}
	m, err := k.launch(pl, streams)
	if err != nil {
		return report, err
	}
	_ = send(control, startReport{Child: k.child}, listeners...) // if Reins has exited, supervise finds out
	closeAll(listeners)
	if exceeded := k.supervise(m); exceeded != nil {
		report.Exceeded = exceeded.Error()
	}
	k.killTree()
	report.Code = 128 + int(syscall.SIGKILL)
	if wake.IsClosed(k.exited) {
		report.Code = k.exitCode
	}
	return report, nil
}

// launch gives the launcher its plan, and returns once the program is running.
func (k *keeper) launch(pl plan, streams []*os.File) (*monitor, error) {
	if !pl.Off {
		pl.Limits = pl.Limits.or(defaultLimits(k.memory, k.freeProcesses))
	}
	m := newMonitor(pl, k.Cgroup, k.child.PID, k.freeProcesses)
	pl.Rlimits = m.rlimits(pl.Isolated)
	if err := k.Cgroup.setLimits(pl.Limits); err != nil {
		return nil, fmt.Errorf("set the child's limits: %w", err)
	}
	if err := send(k.launcher, pl, streams...); err != nil {
		return nil, fmt.Errorf("the launcher ended before it had its plan: %w", err)
	}
	var confined, failed startReport
	handles, err := receive(k.launcher, &confined)
	if err != nil {
		return nil, fmt.Errorf("the launcher ended before it started the program: %w", err)
	}
	if confined.Error != "" {
		return nil, confined.err()
	}
	useHandles(pl, handles, m)
	_, _ = receive(k.launcher, &failed) // a successful exec closes the socket instead
	return m, failed.err()
}

// supervise returns when the tree should be killed. It returns an error if the tree passed a limit.
func (k *keeper) supervise(m *monitor) error {
	ended := k.exited
	for {
		select {
		case <-ended:
			return m.lastCheck(!k.alone)
		case <-k.disconnected:
			return nil
		case <-k.term:
			if ended == k.exited {
				k.signal(syscall.SIGTERM)
			}
			ended = k.empty
		case <-m.due():
			if err := m.check(); err != nil {
				return err
			}
		}
	}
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
		if running && pid == k.child.PID {
			running = false
			k.exitCode = exitCode(status)
			_, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
			k.alone = adoptsOrphans && err == syscall.ECHILD
			close(k.exited)
		}
	}
}

// killTree kills the tree and waits for it to be gone.
func (k *keeper) killTree() {
	if k.child.PID == 0 || wake.IsClosed(k.exited) && k.alone {
		return
	}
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
	if k.Isolated && os.Getpid() == 1 {
		_ = syscall.Kill(-1, sig) // every other process in the keeper's PID namespace
		return
	}
	signalTree(os.Getpid(), k.child.PID, sig)
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
