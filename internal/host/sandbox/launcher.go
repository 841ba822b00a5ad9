package sandbox

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// runLauncher is the launcher's main function. It sends the keeper a report once it is confined, and
// a report with an error if it fails before or after that. A successful exec closes the socket.
func runLauncher(control *net.UnixConn) int {
	// Confinement applies to a single thread, so the same thread must call exec.
	runtime.LockOSThread()
	var pl plan
	streams, err := receive(control, &pl)
	if err == nil {
		err = execProgram(pl, streams, control)
	}
	_ = send(control, startReport{Error: err.Error()})
	return exitFailed
}

// execProgram returns only if it fails.
func execProgram(pl plan, streams []*os.File, control *net.UnixConn) (err error) {
	for fd, stream := range streams {
		if err := unix.Dup2(int(stream.Fd()), fd); err != nil {
			return os.NewSyscallError("dup2", err)
		}
	}
	raiseOOMScore()
	var handles []*os.File
	if !pl.Off {
		handles, err = confine(&pl)
		if err != nil {
			return fmt.Errorf("confine the child: %w; %s", err, adviceOff)
		}
	}
	if err := os.Chdir(pl.Dir); err != nil {
		return fmt.Errorf("enter the workspace: %w; make it a folder that Reins's user owns", err)
	}
	for _, limit := range pl.Rlimits {
		if err := limit.apply(); err != nil {
			return fmt.Errorf("set the child's limits: %w", err)
		}
	}
	if err := send(control, startReport{}, handles...); err != nil {
		return err
	}
	err = syscall.Exec(pl.Program, pl.Argv, pl.Env)
	if !pl.Off && (errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.EACCES)) {
		return fmt.Errorf("cannot run %s in the sandbox: %w; keep it out of the data folder, and add its interpreter's folder to sandbox.read", pl.Program, err)
	}
	return fmt.Errorf("cannot run %s: %w; correct the command", pl.Program, err)
}
