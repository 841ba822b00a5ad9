package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// timeout limits a server's start, and each request.
const timeout = 2 * time.Minute

// server is a program that is set up in a folder of its own, ready to start.
type server struct {
	name, home string
	address    *net.TCPAddr
	command    func(context.Context) *exec.Cmd
}

// newServer picks a free port. If home is empty, it creates a folder.
func (b *bench) newServer(name, home string) (*server, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	if home == "" {
		home, err = os.MkdirTemp(b.dir, "")
	}
	return &server{name: name, home: home, address: free.Addr().(*net.TCPAddr)}, errors.Join(err, free.Close())
}

func (s *server) url() string { return "http://" + s.address.String() }

// process is a started server.
type process struct {
	group   int           // the id of the process group, which includes its children
	startup time.Duration // from exec until it was ready
	stop    func()
}

// launch starts the server, and calls ready until that succeeds. Between tries it sleeps for a
// hundredth of the time elapsed, which times a fast start precisely and takes little CPU from a
// slow one.
func (s *server) launch(ctx context.Context, ready func(context.Context) error) (*process, error) {
	log, err := os.Create(filepath.Join(s.home, "server.log"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	ctx, end := context.WithCancelCause(ctx)
	cmd := s.command(ctx)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 15 * time.Second
	began := time.Now()
	if err := cmd.Start(); err != nil {
		end(nil)
		return nil, err
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait()
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // any children that it left
		end(fmt.Errorf("it ended: %v", cmd.ProcessState))
	}()
	stop := func() {
		end(nil)
		<-exited
	}
	wait, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for err = ready(wait); err != nil; err = ready(wait) {
		if sleep(wait, max(time.Millisecond, time.Since(began)/100)) != nil {
			stop()
			output, _ := os.ReadFile(log.Name())
			return nil, fmt.Errorf("%s did not start: %w\n%s", s.name, errors.Join(context.Cause(wait), err), output[max(0, len(output)-2000):])
		}
	}
	return &process{cmd.Process.Pid, time.Since(began), stop}, nil
}
