package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
)

// A re-executed Reins learns its role from its argv[0]. Its first extra
// descriptor is the line to its parent, on which its plan arrives.
const (
	keeperRole   = "reins-keeper"
	launcherRole = "reins-launcher"
	controlFD    = 3
)

// exitFailed is the status of a keeper or launcher that ran no program.
const exitFailed = 125

// mainCalled keeps a binary that lacks Main from starting itself without end.
var mainCalled atomic.Bool

// Main must be the first call in main, and in the TestMain of any test that
// starts a child. In a process re-executed by this package it never returns.
func Main() {
	mainCalled.Store(true)
	var runRole func(plan, *net.UnixConn) int
	switch os.Args[0] {
	case keeperRole:
		runRole = runKeeper
	case launcherRole:
		runRole = runLauncher
	default:
		return
	}
	var pl plan
	control, err := fileToConn(os.NewFile(controlFD, "line"))
	if err != nil || json.NewDecoder(control).Decode(&pl) != nil {
		syscall.Exit(exitFailed)
	}
	// Unlike os.Exit, this runs no hook that might add to the child's output.
	syscall.Exit(runRole(pl, control))
}

// reexec prepares this program to play a role. Its environment is empty, so
// that neither Reins's secrets nor the child's settings reach it.
func reexec(role string, attr *syscall.SysProcAttr) *exec.Cmd {
	return &exec.Cmd{Path: selfPath(), Args: []string{role}, Env: []string{}, Dir: "/", SysProcAttr: attr}
}

// spawn starts what reexec prepared, and returns the line to it.
func spawn(cmd *exec.Cmd, pl plan) (*net.UnixConn, error) {
	if !mainCalled.Load() {
		return nil, errors.New("sandbox.Main was not called: call it first in main or TestMain")
	}
	near, far, err := socketPair()
	if err != nil {
		return nil, err
	}
	control, err := fileToConn(near)
	if err != nil {
		_ = far.Close()
		return nil, err
	}
	cmd.ExtraFiles = append([]*os.File{far}, cmd.ExtraFiles...)
	err = cmd.Start()
	_ = far.Close()
	if err != nil {
		_ = control.Close()
		return nil, fmt.Errorf("start %s: %w", cmd.Args[0], err)
	}
	// A process that does not take its plan has ended, which the next read shows.
	text, _ := json.Marshal(pl)
	_, _ = control.Write(text)
	return control, nil
}

func socketPair() (near, far *os.File, err error) {
	// macOS cannot make the pair close-on-exec in one step.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "line"), os.NewFile(uintptr(fds[1]), "line"), nil
}

// fileToConn trades a file for a connection that closes on exec.
func fileToConn(f *os.File) (*net.UnixConn, error) {
	defer func() { _ = f.Close() }()
	conn, err := net.FileConn(f)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}
