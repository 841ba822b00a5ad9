package sandbox

import (
	"io"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// outputTimeout limits the wait for output after the keeper has exited. A process that escaped the
// keeper could hold the pipes open forever.
const outputTimeout = 10 * time.Second

// Process is a running child, with all its descendants.
type Process struct {
	keeper  *exec.Cmd
	control *net.UnixConn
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
	return start(c, p, !p.Off && Support().Isolated)
}

func start(c Command, p Profile, isolated bool) (*Process, error) {
	home, err := makeHome()
	if err != nil {
		return nil, err
	}
	pl, err := newPlan(c, p, home, isolated)
	if err != nil {
		removeHome(home)
		return nil, err
	}
	return startPlan(c, pl)
}

// startPlan starts the keeper. It is responsible for removing the plan's home, even if it fails.
func startPlan(c Command, pl plan) (*Process, error) {
	p := &Process{done: make(chan struct{})}
	if err := p.startKeeper(c, pl); err != nil {
		removeHome(pl.Home)
		return nil, err
	}
	child, listeners, err := receiveReport(p.control)
	if pl.Isolated {
		child = identify(p.keeper.Process.Pid) // killing the keeper ends its whole PID namespace
	}
	record := pidRecord{processID: child, Home: pl.Home}
	if err == nil {
		err = record.save(c.PIDFile)
	}
	go p.watch(record, c.PIDFile, listeners)
	if err != nil {
		p.Stop(0)
		return nil, err
	}
	return p, nil
}

func (p *Process) startKeeper(c Command, pl plan) (err error) {
	p.keeper = reexec(keeperRole, keeperAttr(pl))
	p.keeper.Stdout, p.keeper.Stderr = c.Stdout, c.Stderr
	p.keeper.WaitDelay = outputTimeout
	if pl.Isolated {
		p.keeper.ExtraFiles, err = listenAll(pl.Listen)
		if err != nil {
			return err
		}
		defer closeAll(p.keeper.ExtraFiles)
	}
	// Copy Stdin by hand unless it is a file, because Cmd.Wait would wait for the reader to end.
	var input io.WriteCloser
	if file, ok := c.Stdin.(*os.File); ok {
		p.keeper.Stdin = file
	} else if c.Stdin != nil {
		input, err = p.keeper.StdinPipe()
		if err != nil {
			return err
		}
	}
	p.control, err = spawn(p.keeper, pl)
	if err == nil && input != nil {
		go func() {
			_, _ = io.Copy(input, c.Stdin)
			_ = input.Close()
		}()
	}
	return err
}

// watch relays the Connect ports until the keeper exits, and then cleans up.
func (p *Process) watch(record pidRecord, pidFile string, listeners []*os.File) {
	defer close(p.done)
	stopRelays := relayAll(listeners)
	_, _ = io.Copy(io.Discard, p.control)
	_ = p.control.Close()
	if record.PID != p.keeper.Process.Pid {
		record.kill() // finds the program only if the keeper was killed
	}
	_ = p.keeper.Wait()
	stopRelays()
	removeHome(record.Home)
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
	return exitCode(p.keeper.ProcessState.Sys().(syscall.WaitStatus))
}

// Stop sends SIGTERM to the tree, and SIGKILL to what is left of it after
// grace. It returns when Done is closed, and may be called any number of times.
func (p *Process) Stop(grace time.Duration) {
	_ = p.keeper.Process.Signal(syscall.SIGTERM)
	select {
	case <-p.done:
	case <-time.After(grace):
		_ = p.control.CloseWrite()
		_ = p.keeper.Process.Signal(syscall.SIGCONT) // a child may have sent the keeper SIGSTOP
		<-p.done
	}
}
