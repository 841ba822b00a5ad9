package sandbox

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"reins/internal/base/wake"
)

// Process is a running child, with all its descendants.
type Process struct {
	keeper  *keeperProcess
	streams streams
	exit    exitReport // set before done is closed
	done    chan struct{}
}

// Start returns once the program is running under the profile.
//
// A Listen port may accept connections, and close them, before the program listens on it. Only a
// response shows that the program is ready.
func Start(c Command, p Profile) (*Process, error) {
	if err := p.Check(); err != nil {
		return nil, err
	}
	var m method
	if !p.Off {
		if err := Support().check(); err != nil {
			return nil, err
		}
		m = support().method
	}
	process, err := start(c, p, m)
	if err == nil {
		addSpare(m.keeperKind(p))
	}
	return process, err
}

func start(c Command, profile Profile, m method) (*Process, error) {
	pl, err := newPlan(c, profile, m)
	if err != nil {
		return nil, err
	}
	p := &Process{done: make(chan struct{})}
	report, listeners, err := p.launch(c, profile, pl)
	if err != nil {
		p.streams.close()
		pl.removeScratch()
		return nil, err
	}
	record := pidRecord{processID: report.Child, Home: pl.Scratch}
	if pl.Isolated {
		record.processID = identify(p.keeper.cmd.Process.Pid) // killing the keeper ends its whole PID namespace
	}
	err = report.err()
	if err == nil {
		err = record.save(c.PIDFile)
	}
	go p.watch(record, c.PIDFile, listeners)
	if err != nil {
		p.Stop(0)
		return nil, err
	}
	p.streams.copyInput(c.Stdin)
	return p, nil
}

// launch has the spare keeper run the plan, or a new keeper if there is no spare or it has died. It
// returns the keeper's report, and the listeners that came with it.
func (p *Process) launch(c Command, profile Profile, pl plan) (report startReport, listeners []*os.File, err error) {
	if err := p.streams.open(c); err != nil {
		return report, nil, err
	}
	defer closeAll(p.streams.opened)
	files := p.streams.child
	if pl.Isolated {
		onHost, err := listenAll(pl.Listen)
		if err != nil {
			return report, nil, err
		}
		defer closeAll(onHost)
		files = slices.Concat(files, onHost)
	}
	kind := pl.keeperKind(profile)
	p.keeper = takeSpare(kind)
	if p.keeper != nil {
		report, listeners, err = p.keeper.run(pl, profile, files)
		// Both errors mean that the keeper never read the plan, so the program cannot run twice.
		if !errors.Is(err, syscall.EPIPE) && !errors.Is(err, syscall.ECONNRESET) {
			return report, listeners, err
		}
	}
	p.keeper, err = startKeeper(kind)
	if err != nil {
		return report, nil, err
	}
	return p.keeper.run(pl, profile, files)
}

// watch relays the Connect ports until the tree has ended, and then cleans up.
func (p *Process) watch(record pidRecord, pidFile string, listeners []*os.File) {
	defer close(p.done)
	stopRelays := relayAll(listeners)
	if _, err := receive(p.keeper.control, &p.exit); err == nil {
		go p.keeper.release()
	} else { // the keeper was killed
		record.kill()
		p.exit.Code = exitCode(p.keeper.release().Sys().(syscall.WaitStatus))
		removeHome(record.Home)
	}
	p.streams.close()
	stopRelays()
	if pidFile != "" {
		_ = os.Remove(pidFile)
	}
}

// Done returns a channel that is closed when the whole tree has exited, its output has been copied
// and its temporary home has been removed.
func (p *Process) Done() <-chan struct{} { return p.done }

// ExitCode waits for Done, and returns the program's exit status, or 128 plus
// the number of the signal that ended it.
func (p *Process) ExitCode() int {
	<-p.done
	return p.exit.Code
}

// Exceeded returns an error that names the limit that the child passed, and the setting that raises
// it. It returns nil if the child kept to its limits, or is not Done. A child that passed a limit
// just before it ended by itself keeps its own exit code.
func (p *Process) Exceeded() error {
	if !wake.IsClosed(p.done) || p.exit.Exceeded == "" {
		return nil
	}
	return errors.New(p.exit.Exceeded)
}

// Stop sends SIGTERM to the tree, and SIGKILL to what is left of it after
// grace. It returns when Done is closed, and may be called any number of times.
func (p *Process) Stop(grace time.Duration) {
	_ = p.keeper.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-p.done:
	case <-time.After(grace):
		p.Kill()
	}
}

// Kill sends SIGKILL to the tree, and returns when Done is closed.
func (p *Process) Kill() {
	_ = p.keeper.control.CloseWrite()
	_ = p.keeper.cmd.Process.Signal(syscall.SIGCONT) // a child may have sent the keeper SIGSTOP
	<-p.done
}
