// Package stdio runs a program that speaks JSON-RPC 2.0 on its stdin and stdout,
// one object to a line, and that exits when its stdin closes.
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

const tailBytes = 600

// grace is how long a program has to exit once its stdin is closed.
var grace = 3 * time.Second

// Program is a program that is not yet running.
type Program struct {
	Command []string
	// Install tells somebody who lacks the program how to get it.
	Install string
}

// Command reads the setting of a program's command, and returns it, or else usual.
func Command(given []string, usual ...string) ([]string, error) {
	if len(given) == 0 {
		return usual, nil
	}
	if strings.TrimSpace(given[0]) == "" {
		return nil, run.BadField("command", "must be a list that starts with a program, like [%s]", strings.Join(usual, ", "))
	}
	return given, nil
}

// Process is a running Program. It is safe for concurrent use.
type Process struct {
	name string
	// life ends, with the cause, when the program exits or is told to.
	life     context.Context
	end      context.CancelCauseFunc
	exited   chan struct{}
	requests chan []byte
	news     chan struct{} // has a token when the backlog has grown

	mu           sync.Mutex
	lastID       int64
	calls        map[int64]chan<- frame
	backlog      []Notice
	backlogBytes int
}

// Start runs the program until ctx ends or Close is called, which it must be.
func (g Program) Start(ctx context.Context) (*Process, error) {
	p := &Process{
		name: filepath.Base(g.Command[0]), exited: make(chan struct{}),
		requests: make(chan []byte), news: make(chan struct{}, 1), calls: map[int64]chan<- frame{},
	}
	p.life, p.end = context.WithCancelCause(ctx)
	var stderr tail
	cmd := exec.CommandContext(p.life, g.Command[0], g.Command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = environment(), &lines{each: p.take}, &stderr
	// In a group of its own it gets no Ctrl-C, and so outlasts the gateway's last replies.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin, err := cmd.StdinPipe()
	if err == nil {
		cmd.Cancel, cmd.WaitDelay = stdin.Close, grace
		err = cmd.Start()
	}
	if err != nil {
		p.end(err)
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s is not installed: %s", g.Command[0], g.Install)
		}
		return nil, fmt.Errorf("%s could not be started: %w", p.name, err)
	}
	go func() {
		for {
			select {
			case line := <-p.requests:
				_, _ = stdin.Write(line) // if it has gone, Wait says why
			case <-p.life.Done():
				return
			}
		}
	}()
	go func() {
		defer close(p.exited)
		_ = cmd.Wait()
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // whatever it left behind
		p.end(fmt.Errorf("%s ended (%v): %s", p.name, cmd.ProcessState, cmp.Or(stderr.String(), "it gave no reason")))
	}()
	return p, nil
}

// Close ends the program, and returns once it is gone.
func (p *Process) Close() {
	p.end(fmt.Errorf("%s was stopped", p.name))
	<-p.exited
}

// environment is the part of the gateway's that holds none of its secrets.
func environment() []string {
	kept := []string{"PATH", "HOME", "TMPDIR", "LANG", "LANGUAGE", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"}
	env := []string{} // nil would pass everything on
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); slices.Contains(kept, strings.ToUpper(name)) || strings.HasPrefix(name, "LC_") {
			env = append(env, entry)
		}
	}
	return env
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	*t = append(*t, data...)
	*t = slices.Delete(*t, 0, max(0, len(*t)-tailBytes))
	return len(data), nil
}

func (t *tail) String() string { return run.OneLine(string(*t), len(*t)) }
