package supervisor

import (
	"io"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"reins/internal/core/run"
	"reins/internal/host/sandbox"
	"reins/internal/host/workspace"
)

const childFlag = "--job-agent"

func TestMain(m *testing.M) {
	sandbox.Main()
	if len(os.Args) == 2 && os.Args[1] == childFlag {
		log.Fatal(child())
	}
	os.Exit(m.Run())
}

// child prints "ready", after starting a grandchild that ignores SIGTERM and holds a lock on
// tree.lock.
func child() error {
	lock, err := os.Create("tree.lock")
	if err == nil {
		err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX)
	}
	if err != nil {
		return err
	}
	start := exec.Command("sh", "-c", `trap "" TERM; sleep 3600 &`)
	start.ExtraFiles = []*os.File{lock}
	if err := start.Run(); err != nil {
		return err
	}
	_ = lock.Close()
	_, err = io.WriteString(os.Stdout, "ready")
	time.Sleep(time.Hour)
	return err
}

func TestIdleAgentEndsWithItsTree(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	// With the sandbox off there is no PID namespace, so the keeper alone must end the tree.
	settings := run.Agent{ID: "main", Workspace: t.TempDir(), Command: []string{self, childFlag}, Sandbox: run.Sandbox{Off: true}}
	s := &Supervisor{Roots: workspace.Roots{Homes: t.TempDir()}, PIDDir: t.TempDir(), Log: slog.New(slog.DiscardHandler), IdleTimeout: time.Hour}
	defer s.Close()
	acquire := func() *Child {
		if kept, _ := s.TakeIdle(t.Context(), run.Task{Agent: settings}); kept != nil {
			return kept
		}
		ready, stdout := io.Pipe()
		c, err := s.Start(t.Context(), run.Task{Agent: settings}, Launch{Stdout: stdout})
		if err == nil {
			_, err = ready.Read(make([]byte, 16))
		}
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
	treeLives := func() bool {
		lock, err := os.Open(filepath.Join(settings.Workspace, "tree.lock"))
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = lock.Close() }()
		return syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil
	}

	first := acquire()
	s.Release(t.Context(), first)
	if acquire() != first || !treeLives() {
		t.Error("the agent was not kept between jobs")
	}
	s.IdleTimeout = time.Millisecond
	s.Release(t.Context(), first)
	select {
	case <-first.Done():
	case <-time.After(time.Minute):
		t.Fatal("the idle agent was not ended")
	}
	if treeLives() {
		t.Error("the grandchild has outlived the agent")
	}
	second := acquire()
	s.Release(t.Context(), second)
	if second == first {
		t.Error("the agent was not started anew")
	}
}
