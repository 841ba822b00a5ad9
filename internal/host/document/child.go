package document

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"reins/internal/base/panics"
)

// childRole is the argv[0] of a re-executed Reins that parses one file.
const childRole = "reins-reader"

const (
	maxChildren = 2
	// maxTextBytes bounds what the gateway receives from a page, row or line of any size.
	maxTextBytes = 4 << 20
)

// limits cap one child.
type limits struct {
	Time        time.Duration
	MemoryBytes uint64
}

// request is sent to the child's standard input.
type request struct {
	Data     []byte
	Options  Options
	CacheDir string
	Limits   limits // zero for the usual ones
}

// response is the child's standard output.
type response struct {
	Content Content
	Error   string
}

var (
	// children has an element for each running child.
	children = make(chan struct{}, maxChildren)
	// mainCalled prevents a binary that does not call Main from re-executing itself endlessly.
	mainCalled atomic.Bool
)

// Main must be called at the start of main, and in the TestMain of any test that reads a document.
// In a process re-executed by this package it never returns.
func Main() {
	mainCalled.Store(true)
	if os.Args[0] != childRole {
		return
	}
	var resp response
	err := panics.Catch(func() (err error) {
		resp.Content, err = serve()
		return err
	})
	if errors.Is(err, panics.ErrCaught) {
		err = damaged("file", errors.New("its parser failed"))
	}
	if err != nil {
		resp = response{Error: err.Error()}
	}
	if json.NewEncoder(os.Stdout).Encode(resp) != nil {
		syscall.Exit(1)
	}
	// Unlike os.Exit, syscall.Exit runs no exit hooks, which could write to the output.
	syscall.Exit(0)
}

func serve() (Content, error) {
	var req request
	if err := json.NewDecoder(os.Stdin).Decode(&req); err != nil {
		return Content{}, err
	}
	if err := req.Limits.apply(); err != nil {
		return Content{}, fmt.Errorf("limit the reader's memory: %w", err)
	}
	content, err := parserFor(req.Data)(req)
	if len(content.Text) > maxTextBytes {
		return Content{}, fmt.Errorf("one of its pages, rows or paragraphs is over the limit of %d MiB: open it with a command", maxTextBytes>>20)
	}
	return content, err
}

// apply limits this process. RLIMIT_DATA counts the memory in use, where RLIMIT_AS would count the
// addresses that Go only reserves. macOS does not apply it to the memory that Go maps.
func (l limits) apply() error {
	// The parent kills the child first. This ends a child whose parent has died.
	time.AfterFunc(l.Time+time.Second, func() { syscall.Exit(1) })
	debug.SetMemoryLimit(int64(l.MemoryBytes / 2))
	if runtime.GOOS != "linux" {
		return nil
	}
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_DATA, &limit); err != nil {
		return err
	}
	limit.Cur = min(limit.Cur, l.MemoryBytes)
	// If the machine runs out of memory first, the kernel should kill this process, not the gateway.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	return syscall.Setrlimit(syscall.RLIMIT_DATA, &limit)
}

// runChild parses a file in a new process, once fewer than maxChildren are running. The environment
// is empty, so that no secret reaches the parsers.
func runChild(ctx context.Context, req request) (Content, error) {
	if !mainCalled.Load() {
		return Content{}, errors.New("document.Main was not called: call it in main or TestMain")
	}
	if req.Limits == (limits{}) {
		req.Limits = limits{Time: raceFactor * time.Minute, MemoryBytes: raceFactor << 30}
	}
	select {
	case children <- struct{}{}:
		defer func() { <-children }()
	case <-ctx.Done():
		return Content{}, context.Cause(ctx)
	}
	tooSlow := fmt.Errorf("reading it took over the limit of %v: ask for less of it, or split it", req.Limits.Time)
	ctx, cancel := context.WithTimeoutCause(ctx, req.Limits.Time, tooSlow)
	defer cancel()
	input, err := json.Marshal(req)
	if err != nil {
		return Content{}, err
	}
	cmd := exec.CommandContext(ctx, selfPath())
	cmd.Args = []string{childRole}
	cmd.Env = []string{}
	cmd.Dir = "/"
	cmd.Stdin = bytes.NewReader(input)
	// In a group of its own, the child does not get the Ctrl-C that lets the gateway finish its runs.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	output, err := cmd.Output()
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case ctx.Err() != nil:
		return Content{}, context.Cause(ctx)
	case exited && ranOutOfMemory(string(exit.Stderr)):
		return Content{}, fmt.Errorf("reading it needs over the limit of %d MiB of memory: split it, or open it with a command", req.Limits.MemoryBytes>>20)
	case exited:
		return Content{}, fmt.Errorf("its reader ended early (%w), so it may be damaged or too large: split it, or ask for a new copy", err)
	case err != nil:
		return Content{}, fmt.Errorf("its reader could not be started: %w", err)
	}
	var resp response
	if err := json.Unmarshal(output, &resp); err != nil {
		return Content{}, fmt.Errorf("its reader gave no answer: %w", err)
	}
	if resp.Error != "" {
		return Content{}, errors.New(resp.Error)
	}
	return resp.Content, nil
}

// ranOutOfMemory recognises the last words of a Go program whose allocation was refused.
func ranOutOfMemory(stderr string) bool {
	return strings.Contains(stderr, "out of memory") || strings.Contains(stderr, "cannot allocate memory")
}

// selfPath returns a path to the running binary. On Linux it works even after an upgrade has replaced
// the file.
func selfPath() string {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe"
	}
	path, _ := os.Executable() // starting the child reports an empty path
	return path
}
