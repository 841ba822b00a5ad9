// Package supervisor starts the programs of agents in the sandbox, and keeps
// those that can take another run until they have been idle for a while.
package supervisor

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"reins/internal/base/retry"
	"reins/internal/base/wake"
	"reins/internal/core/run"
	"reins/internal/host/sandbox"
	"reins/internal/host/workspace"
)

const (
	defaultIdleTimeout = 10 * time.Minute
	maxStderrBytes     = 4 << 10
	// StopGrace is how long a program has between SIGTERM and SIGKILL.
	StopGrace = 2 * time.Second
)

// Supervisor keeps at most one resting child for each agent.
type Supervisor struct {
	Roots workspace.Roots
	// PIDDir holds a file for each process, by which Reap clears up after a crash.
	PIDDir string
	Log    *slog.Logger
	// IdleTimeout is how long a child is kept without a run; 10 minutes by default.
	IdleTimeout time.Duration

	mu       sync.Mutex
	idle     map[string]*Child // by agent id
	failures map[string]failureStreak
	stopping sync.WaitGroup
}

// failureStreak is an agent's run of bad luck.
type failureStreak struct {
	count int
	last  time.Time
}

// Launch is what a runtime adds to an agent's command.
type Launch struct {
	// Env gives way to the agent's own.
	Env map[string]string
	// Fill has the text that stands for each {name} in the command and in the agent's env.
	Fill   map[string]string
	Stdin  io.Reader
	Stdout io.Writer
	// Connect and Listen are the loopback ports that the sandbox opens.
	Connect, Listen []int
}

// Child is an agent's program, with all that it has started.
type Child struct {
	*sandbox.Process
	// State is what its runtime needs in order to use it again.
	State any

	agent, fingerprint string
	stderr             *workspace.HeadTailBuffer
	idleTimer          *time.Timer
	dismissed          bool // it was Reins that chose to end it
}

// Exited reports whether the child has ended.
func (c *Child) Exited() bool {
	select {
	case <-c.Done():
		return true
	default:
		return false
	}
}

// Dismiss ends a child that has done nothing wrong. Any other end counts as a failure.
func (c *Child) Dismiss(grace time.Duration) {
	c.dismissed = c.dismissed || !c.Exited()
	c.Stop(grace)
}

// Stderr returns the start and the end of what the child has complained of.
func (c *Child) Stderr() string { return strings.TrimSpace(c.stderr.String()) }

// Reap ends what an earlier process left running.
func (s *Supervisor) Reap() {
	files, _ := filepath.Glob(filepath.Join(s.PIDDir, "*.pid"))
	for _, file := range files {
		sandbox.Reap(file)
	}
}

// fingerprint is what a child has of its agent's settings.
func fingerprint(a run.Agent) string {
	return string(run.JSON([]any{a.Runtime, a.Command, a.Env, a.Workspace, a.Sandbox, a.Model}))
}

// TakeIdle returns an agent's resting child, or nil if it has none with its present
// settings. The caller must Release it.
func (s *Supervisor) TakeIdle(a run.Agent) *Child {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.idle[a.ID]; c != nil && c.fingerprint != fingerprint(a) {
		s.stopIdle(c)
	}
	c := s.idle[a.ID]
	delete(s.idle, a.ID)
	if c == nil {
		return nil
	}
	c.idleTimer.Stop()
	if c.Exited() {
		return nil
	}
	return c
}

// Settings lists the keys that every supervised agent may set.
func Settings() []string { return []string{"command", "model_map", "start_timeout", "cancel_grace"} }

// Start starts an agent's command, after a pause if its last children failed.
func (s *Supervisor) Start(ctx context.Context, a run.Agent, l Launch) (*Child, error) {
	s.mu.Lock()
	failed := s.failures[a.ID]
	s.mu.Unlock()
	delay := retry.Backoff{Min: 500 * time.Millisecond, Max: 30 * time.Second}.Delay(failed.count - 1)
	if err := wake.After(ctx, time.Until(failed.last.Add(delay)), nil); err != nil {
		return nil, err
	}
	c, err := s.start(a, l)
	if err != nil {
		return nil, run.Errorf(run.CodeAgentUnavailable, "agent %s could not be started: %v", a.ID, err)
	}
	return c, nil
}

func (s *Supervisor) start(a run.Agent, l Launch) (c *Child, err error) {
	if err := os.MkdirAll(s.PIDDir, 0o700); err != nil {
		return nil, err
	}
	var pairs []string
	for name, text := range l.Fill {
		pairs = append(pairs, "{"+name+"}", text)
	}
	fill, shell := strings.NewReplacer(pairs...).Replace, s.Roots.Shell(a)
	shell.Profile.Listen, shell.Profile.Connect = l.Listen, l.Connect
	argv, env := slices.Clone(a.Command), map[string]string{}
	for i := range argv {
		argv[i] = fill(argv[i])
	}
	maps.Copy(env, l.Env)
	for name, value := range shell.Env {
		env[name] = fill(value)
	}
	if argv[0] == "reins" { // this very one, wherever it is
		argv[0], err = os.Executable()
		if err != nil {
			return nil, err
		}
	}
	c = &Child{agent: a.ID, fingerprint: fingerprint(a), stderr: &workspace.HeadTailBuffer{Limit: maxStderrBytes}}
	c.Process, err = sandbox.Start(sandbox.Command{
		Argv: argv, Env: env, Stdin: l.Stdin, Stdout: l.Stdout, Stderr: c.stderr, PIDFile: filepath.Join(s.PIDDir, a.ID+"."+run.NewID()+".pid"),
	}, shell.Profile)
	return c, err
}

// Release takes a child back after a run.
func (s *Supervisor) Release(c *Child) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.idle == nil {
		s.idle, s.failures = map[string]*Child{}, map[string]failureStreak{}
	}
	switch {
	case c.dismissed:
	case c.Exited():
		s.failures[c.agent] = failureStreak{s.failures[c.agent].count + 1, time.Now()}
		s.Log.Error("an agent's program has failed", "agent", c.agent, "status", c.ExitCode(), "stderr", c.Stderr())
	default:
		delete(s.failures, c.agent)
		s.idle[c.agent] = c
		c.idleTimer = time.AfterFunc(cmp.Or(s.IdleTimeout, defaultIdleTimeout), func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.stopIdle(c)
		})
	}
}

// stopIdle ends a child that is still resting. The caller holds s.mu.
func (s *Supervisor) stopIdle(c *Child) {
	if s.idle[c.agent] == c {
		delete(s.idle, c.agent)
		c.idleTimer.Stop()
		s.stopping.Go(func() { c.Dismiss(StopGrace) })
	}
}

// Close ends every child. No run is under way.
func (s *Supervisor) Close() {
	s.mu.Lock()
	for _, c := range s.idle {
		s.stopIdle(c)
	}
	s.mu.Unlock()
	s.stopping.Wait()
}
