// Package child runs the child processes that the crash test signals, kills and restarts.
package child

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// Process is a child process whose output is appended to a log file.
type Process struct {
	cmd          *exec.Cmd
	exited       chan struct{}
	ExitExpected atomic.Bool // Stop sets this
}

// Spawn starts a command as the given user, or as the current user if that is nil.
func Spawn(cmd *exec.Cmd, as *syscall.Credential, logFile string) (*Process, error) {
	log, err := os.OpenFile(logFile, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: as}
	endWithParent(cmd.SysProcAttr)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(s syscall.Signal) { _ = p.cmd.Process.Signal(s) }

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Wait returns when the process has exited.
func (p *Process) Wait() { <-p.exited }

// State returns how the process exited. Call it only after the exit.
func (p *Process) State() *os.ProcessState { return p.cmd.ProcessState }

// HasExited reports whether the process has exited.
func (p *Process) HasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Stop sends a signal and waits for the process to exit. After a minute it sends SIGKILL.
func (p *Process) Stop(s syscall.Signal) {
	if p == nil || p.HasExited() {
		return
	}
	p.ExitExpected.Store(true)
	p.Signal(s)
	select {
	case <-p.exited:
	case <-time.After(time.Minute):
		p.Signal(syscall.SIGKILL)
		<-p.exited
	}
}

// LogTail returns a log's last three lines or, if the log ends in a stack dump, the dump's first
// line.
func LogTail(logFile string) string {
	log, _ := os.ReadFile(logFile)
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	for _, line := range slices.Backward(lines) {
		if strings.Contains(line, "is listening on") {
			break
		}
		if strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") || strings.HasPrefix(line, "SIG") {
			return line
		}
	}
	return strings.Join(lines[max(0, len(lines)-3):], "\n")
}
