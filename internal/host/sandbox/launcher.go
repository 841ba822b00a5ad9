package sandbox

import (
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"syscall"
)

// runLauncher is the launcher's main function. If it cannot exec the program, it writes the reason
// to the control socket. On success the socket closes with nothing written.
func runLauncher(pl plan, control *net.UnixConn) int {
	if err := execProgram(pl); err != nil {
		_, _ = io.WriteString(control, err.Error())
		return exitFailed
	}
	return 0
}

func execProgram(pl plan) error {
	// Confinement applies to a single thread, so the same thread must call exec.
	runtime.LockOSThread()
	if !pl.Off {
		if err := confine(pl); err != nil {
			return fmt.Errorf("confine the child: %w; %s", err, adviceOff)
		}
	}
	if err := os.Chdir(pl.Dir); err != nil {
		return fmt.Errorf("enter the workspace: %w; make it a folder that Reins's user owns", err)
	}
	if pl.Program == "" {
		return nil
	}
	err := syscall.Exec(pl.Program, pl.Argv, pl.Env)
	if !pl.Off && (err == syscall.ENOENT || err == syscall.EACCES) {
		return fmt.Errorf("cannot run %s in the sandbox: %w; keep it out of the data folder, and add its interpreter's folder to sandbox.read", pl.Program, err)
	}
	return fmt.Errorf("cannot run %s: %w; correct the command", pl.Program, err)
}
