package crash

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// process is a child process whose output is appended to a log file.
type process struct {
	cmd          *exec.Cmd
	exited       chan struct{}
	exitExpected atomic.Bool // the test has told it to end
}

// spawn starts a command as the given user, or as the current user if that is nil.
func spawn(cmd *exec.Cmd, as *syscall.Credential, logFile string) (*process, error) {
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
	p := &process{cmd: cmd, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

func (p *process) signal(s syscall.Signal) { _ = p.cmd.Process.Signal(s) }

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// stop sends a signal and waits for the process to exit. After a minute it sends SIGKILL.
func (p *process) stop(s syscall.Signal) {
	if p == nil || p.hasExited() {
		return
	}
	p.exitExpected.Store(true)
	p.signal(s)
	select {
	case <-p.exited:
	case <-time.After(stallTimeout):
		p.signal(syscall.SIGKILL)
		<-p.exited
	}
}

// logTail returns a log's last three lines or, if the log ends in a stack dump, the dump's first
// line.
func logTail(logFile string) string {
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
