package sandbox

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"sync"
	"time"
)

// spareLifetime is how long a spare keeper waits for a program. It covers a model's turn between two
// commands.
const spareLifetime = 30 * time.Second

// spareDelay lets a short command and its snapshot finish before a spare competes for the processors.
const spareDelay = 15 * time.Millisecond

// keeperKind is what must be known of a child before its keeper starts.
type keeperKind struct {
	Isolated   bool // in namespaces
	OwnNetwork bool // in a network namespace too
}

// keeperSetup is the first message to a keeper.
type keeperSetup struct {
	keeperKind
	Cgroup cgroup
}

// keeperProcess is Reins's handle on a keeper. A keeper runs one program only, so that no child can
// leave anything in it for the next.
type keeperProcess struct {
	cmd     *exec.Cmd
	control *net.UnixConn
	cgroup  cgroup
	private []string // the private files of /etc, from about when the keeper started
}

// startKeeper starts a keeper, which starts its launcher and then waits for a plan.
func startKeeper(kind keeperKind) (k *keeperProcess, err error) {
	k = &keeperProcess{cmd: reexec(keeperRole, keeperAttr(kind)), cgroup: newCgroup()}
	k.control, err = spawn(k.cmd)
	if err != nil {
		return nil, err
	}
	// The write fails only if the keeper has exited, which sending the plan reports.
	_ = send(k.control, keeperSetup{kind, k.cgroup})
	k.private = privateSystemFiles()
	return k, nil
}

// run completes the plan, sends it with its files, and returns the keeper's answer. If there is none,
// it releases the keeper.
func (k *keeperProcess) run(pl plan, p Profile, files []*os.File) (report startReport, listeners []*os.File, err error) {
	if err := pl.addPaths(p, k.private); err != nil {
		k.release()
		return report, nil, err
	}
	err = send(k.control, pl, files...)
	if err == nil {
		listeners, err = receive(k.control, &report)
	}
	if err != nil {
		k.release()
		return report, nil, fmt.Errorf("the keeper ended before it started the child: %w", err)
	}
	return report, listeners, nil
}

// release makes the keeper exit, and waits until it has.
func (k *keeperProcess) release() *os.ProcessState {
	_ = k.control.Close()
	_ = k.cmd.Wait()
	k.cgroup.remove() // finds it only if the keeper was killed
	return k.cmd.ProcessState
}

// spare is a keeper that was started ahead of need, so that a command does not wait for Reins to be
// re-executed twice.
type spare struct {
	keeper func() (*keeperProcess, error) // waits until it has been started
	expiry *time.Timer
}

// spares holds at most one spare of each kind. It is empty, and has no timer, once no child has
// started for spareLifetime.
var spares struct {
	sync.Mutex
	byKind map[keeperKind]*spare
}

// addSpare starts a spare in the background, unless there is one.
func addSpare(kind keeperKind) {
	spares.Lock()
	defer spares.Unlock()
	if spares.byKind[kind] != nil {
		return
	}
	if spares.byKind == nil {
		spares.byKind = map[keeperKind]*spare{}
	}
	spares.byKind[kind] = &spare{
		keeper: sync.OnceValues(func() (*keeperProcess, error) { return startKeeper(kind) }),
		expiry: time.AfterFunc(spareLifetime, func() { releaseSpare(kind) }),
	}
	s := spares.byKind[kind]
	time.AfterFunc(spareDelay, func() { _, _ = s.keeper() })
}

// takeSpare removes the spare of a kind, and returns its keeper or nil.
func takeSpare(kind keeperKind) *keeperProcess {
	spares.Lock()
	s := spares.byKind[kind]
	delete(spares.byKind, kind)
	spares.Unlock()
	if s == nil {
		return nil
	}
	s.expiry.Stop()
	k, _ := s.keeper() // the caller meets the same error when it starts a keeper itself
	return k
}

func releaseSpare(kind keeperKind) {
	if k := takeSpare(kind); k != nil {
		k.release()
	}
}
