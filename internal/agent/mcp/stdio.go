package mcp

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"reins/internal/core/run"
	"reins/internal/host/sandbox"
	"reins/internal/host/workspace"
)

// stopGrace is how long a program has after its input ends, and again after SIGTERM.
const stopGrace = time.Second

// program is the transport to a child in the sandbox: a message to a line.
type program struct {
	line
	process *sandbox.Process
	outbox  chan []byte
	reading sync.WaitGroup

	mu      sync.Mutex
	waiting map[string]chan<- message
}

// exit is the end of a program that was not asked to stop.
type exit struct {
	status int
	stderr string
}

func (e *exit) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("it exited with status %d: %s", e.status, e.stderr), ": ")
}

func startProgram(l line, argv []string, shell workspace.Shell, pidDir string) (_ *program, err error) {
	if err := os.MkdirAll(pidDir, 0o700); err != nil {
		return nil, err
	}
	stdin, input := io.Pipe()
	output, stdout := io.Pipe()
	stderr := &workspace.HeadTailBuffer{Limit: maxErrorBytes / 2}
	p := &program{line: l, outbox: make(chan []byte), waiting: map[string]chan<- message{}}
	context.AfterFunc(p.life, func() { _ = input.Close() })
	p.reading.Go(func() {
		if err := p.read(output); err != nil {
			p.end(err)
			_, _ = io.Copy(io.Discard, output)
		}
	})
	p.process, err = sandbox.Start(sandbox.Command{
		Argv: argv, Env: shell.Env, Stdin: stdin, Stdout: stdout, Stderr: stderr, PIDFile: filepath.Join(pidDir, "mcp."+run.NewID()+".pid"),
	}, shell.Profile)
	if err != nil {
		_ = stdout.Close()
		return nil, err
	}
	go p.write(input)
	go func() {
		status := p.process.ExitCode()
		_ = stdout.Close()
		p.reading.Wait()
		p.end(&exit{status, run.OneLine(stderr.String(), 2*maxErrorBytes)})
	}()
	return p, nil
}

func (p *program) write(to io.Writer) {
	for {
		select {
		case data := <-p.outbox:
			_, _ = to.Write(data) // if it has gone, its exit says why
		case <-p.life.Done():
			return
		}
	}
}

func (p *program) read(from io.Reader) error {
	lines := bufio.NewScanner(from)
	lines.Buffer(nil, maxMessageBytes)
	for lines.Scan() {
		for _, m := range parse(lines.Bytes()) {
			if m.Method != "" {
				p.hear(p, m)
			} else if answer := p.claim(m.key()); answer != nil {
				answer <- m
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return errTooLarge
	}
	return lines.Err()
}

// claim ends the wait for a response, and returns where that was to go.
func (p *program) claim(key string) chan<- message {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer delete(p.waiting, key)
	return p.waiting[key]
}

func (p *program) ask(ctx context.Context, request message) (message, error) {
	answer := make(chan message, 1)
	p.mu.Lock()
	p.waiting[request.key()] = answer
	p.mu.Unlock()
	defer p.claim(request.key())
	if err := p.tell(ctx, request); err != nil {
		return message{}, err
	}
	select {
	case m := <-answer:
		return m, nil
	case <-ctx.Done():
		if len(answer) > 0 { // its last words
			return <-answer, nil
		}
		return message{}, context.Cause(ctx)
	}
}

func (p *program) tell(ctx context.Context, m message) error {
	select {
	case p.outbox <- append(run.JSON(m), '\n'):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (p *program) close() {
	select {
	case <-p.process.Done():
	case <-time.After(stopGrace):
		p.process.Stop(stopGrace)
	}
	p.reading.Wait()
}
