// Package stdio runs an adapter's helper program and talks to it in JSON-RPC 2.0 over stdin and
// stdout, one object per line. The program must exit when its stdin closes. The message types also
// serve JSON-RPC over other transports.
package stdio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"reins/internal/core/run"
)

const maxErrorBytes = 600

// exitTimeout is how long a program has to exit once its stdin is closed.
var exitTimeout = 3 * time.Second

// Program describes how to start a helper program.
type Program struct {
	Command []string
	// Install says how to install the program. It appears in the error if the program is missing.
	Install string
}

// CommandOrDefault validates a channel's command setting and returns it, or fallback if it is not set.
func CommandOrDefault(configured []string, fallback ...string) ([]string, error) {
	if len(configured) == 0 {
		return fallback, nil
	}
	if strings.TrimSpace(configured[0]) == "" {
		return nil, run.BadField("command", "must be a list that starts with a program, like [%s]", strings.Join(fallback, ", "))
	}
	return configured, nil
}

// Process is a running Program. It is safe for concurrent use.
type Process struct {
	name string
	// ctx is cancelled, with the cause, when the program exits or is asked to stop.
	ctx      context.Context
	cancel   context.CancelCauseFunc
	exited   chan struct{}
	requests chan []byte
	queued   chan struct{} // signals that the backlog has grown

	mu           sync.Mutex
	lastID       int64
	pending      map[int64]chan<- Response
	backlog      []Notification
	backlogBytes int
}

// Start runs the program until ctx ends or Close is called. The caller must always call Close.
func (prog Program) Start(ctx context.Context) (*Process, error) {
	p := &Process{
		name: filepath.Base(prog.Command[0]), exited: make(chan struct{}),
		requests: make(chan []byte), queued: make(chan struct{}, 1), pending: map[int64]chan<- Response{},
	}
	p.ctx, p.cancel = context.WithCancelCause(ctx)
	var stderr tailBuffer
	cmd := exec.CommandContext(p.ctx, prog.Command[0], prog.Command[1:]...)
	cmd.Env = safeEnv()
	cmd.Stdout = &lineWriter{onLine: p.handleLine}
	cmd.Stderr = &stderr
	// A separate process group keeps Ctrl-C from the program, so it can still send the gateway's
	// last replies.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.WaitDelay = exitTimeout
	stdin, err := cmd.StdinPipe()
	if err == nil {
		cmd.Cancel = stdin.Close
		err = cmd.Start()
	}
	if err != nil {
		p.cancel(err)
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			return nil, prog.notInstalled()
		}
		return nil, fmt.Errorf("%s could not be started: %w", p.name, err)
	}
	go func() {
		for {
			select {
			case line := <-p.requests:
				_, _ = stdin.Write(line) // if the program has exited, Wait reports why
			case <-p.ctx.Done():
				return
			}
		}
	}()
	go func() {
		defer close(p.exited)
		_ = cmd.Wait()
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // kills any children that outlived the program
		p.cancel(fmt.Errorf("%s ended (%v): %s", p.name, cmd.ProcessState, cmp.Or(stderr.String(), "it gave no reason")))
	}()
	return p, nil
}

// Close stops the program and waits for it to exit.
func (p *Process) Close() {
	p.cancel(fmt.Errorf("%s was stopped", p.name))
	<-p.exited
}

// safeEnv returns the few environment variables that a helper program needs, so that it sees none
// of the gateway's secrets.
func safeEnv() []string {
	allowed := []string{"PATH", "HOME", "TMPDIR", "LANG", "LANGUAGE", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"}
	env := []string{} // exec treats nil as "inherit everything"
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if slices.Contains(allowed, strings.ToUpper(name)) || strings.HasPrefix(name, "LC_") {
			env = append(env, entry)
		}
	}
	return env
}

// tailBuffer keeps the last maxErrorBytes written to it.
type tailBuffer []byte

func (t *tailBuffer) Write(data []byte) (int, error) {
	*t = append(*t, data...)
	*t = slices.Delete(*t, 0, max(0, len(*t)-maxErrorBytes))
	return len(data), nil
}

func (t *tailBuffer) String() string { return run.OneLine(string(*t), len(*t)) }

// LookPath returns the path of the executable that Start would run.
func (prog Program) LookPath() (string, error) {
	path, err := exec.LookPath(prog.Command[0])
	if err != nil {
		return "", prog.notInstalled()
	}
	return path, nil
}

func (prog Program) notInstalled() error {
	return fmt.Errorf("%s is not installed: %s", prog.Command[0], prog.Install)
}
