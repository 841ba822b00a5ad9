// Package supervisor starts agents' programs in the sandbox. It keeps a program running between
// runs so that it can be reused, and stops it after an idle timeout.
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

// Supervisor starts child processes, and keeps at most one idle child per agent.
type Supervisor struct {
	Roots workspace.Roots
	// PIDDir holds a pid file per child, which Reap uses to clean up after a crash.
	PIDDir string
	Log    *slog.Logger
	// IdleTimeout is how long a child is kept without a run; 10 minutes by default.
	IdleTimeout time.Duration

	mu       sync.Mutex
	idle     map[string]*Child // by agent id
	failures map[string]failureStreak
	stopping sync.WaitGroup
}

// failureStreak counts an agent's consecutive failed children, for the restart backoff.
type failureStreak struct {
	count int
	last  time.Time
}

// Launch is what a runtime adds to an agent's command.
type Launch struct {
	// Env adds variables. The agent's own env overrides them.
	Env map[string]string
	// Placeholders gives the text that replaces each {name} in the agent's command and env.
	Placeholders map[string]string
	Stdin        io.Reader
	Stdout       io.Writer
	// Connect and Listen are the loopback ports that the sandbox opens.
	Connect, Listen []int
}

// Child is an agent's running program, including its descendants.
type Child struct {
	*sandbox.Process
	// State is whatever the runtime needs in order to reuse the child, such as its connection.
	State any

	agent, fingerprint string
	stderr             *workspace.HeadTailBuffer
	idleTimer          *time.Timer
	dismissed          bool // Reins chose to stop it, so its exit is not a failure
}

// Exited reports whether the child has ended.
func (c *Child) Exited() bool { return wake.IsClosed(c.Done()) }

// Dismiss stops a child without counting a failure. Release counts any other exit as one.
func (c *Child) Dismiss(grace time.Duration) {
	c.dismissed = c.dismissed || !c.Exited()
	c.Stop(grace)
}

// Stderr returns the start and the end of the child's standard error.
func (c *Child) Stderr() string { return strings.TrimSpace(c.stderr.String()) }

// Reap kills the children that an earlier Reins process left running.
func (s *Supervisor) Reap() {
	files, _ := filepath.Glob(filepath.Join(s.PIDDir, "*.pid"))
	for _, file := range files {
		sandbox.Reap(file)
	}
}

// fingerprint summarises the settings that a child is started with. If they change, the child
// cannot be reused.
func fingerprint(a run.Agent) string {
	return string(run.JSON([]any{a.Runtime, a.Command, a.Env, a.Workspace, a.Sandbox, a.Model}))
}

// TakeIdle returns the agent's idle child, or nil if it has none that was started with its current
// settings. The caller must Release the child.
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

// Start starts an agent's command. If the agent's latest children failed, Start backs off first.
func (s *Supervisor) Start(ctx context.Context, a run.Agent, l Launch) (*Child, error) {
	s.mu.Lock()
	failed := s.failures[a.ID]
	s.mu.Unlock()
	delay := retry.Backoff{Min: 500 * time.Millisecond, Max: 30 * time.Second}.Delay(failed.count - 1)
	if err := wake.Sleep(ctx, time.Until(failed.last.Add(delay)), nil); err != nil {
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
	for name, text := range l.Placeholders {
		pairs = append(pairs, "{"+name+"}", text)
	}
	fill := strings.NewReplacer(pairs...).Replace
	shell := s.Roots.Shell(a)
	shell.Profile.Listen, shell.Profile.Connect = l.Listen, l.Connect
	argv := slices.Clone(a.Command)
	for i := range argv {
		argv[i] = fill(argv[i])
	}
	env := map[string]string{}
	maps.Copy(env, l.Env)
	for name, value := range shell.Env {
		env[name] = fill(value)
	}
	if argv[0] == "reins" { // means the running binary, which need not be on PATH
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

// AbortStart stops and releases a new child that did not become ready. That counts as a failure,
// unless the run's context ended first.
func (s *Supervisor) AbortStart(ctx context.Context, c *Child) {
	if ctx.Err() != nil {
		c.Dismiss(0)
	}
	c.Stop(0)
	s.Release(c)
}

// Release takes a child back after a run. A child that is still running is kept for the next run.
func (s *Supervisor) Release(c *Child) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.idle == nil {
		s.idle = map[string]*Child{}
		s.failures = map[string]failureStreak{}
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

// stopIdle stops c in the background, unless a run has taken it meanwhile. The caller holds s.mu.
func (s *Supervisor) stopIdle(c *Child) {
	if s.idle[c.agent] == c {
		delete(s.idle, c.agent)
		c.idleTimer.Stop()
		s.stopping.Go(func() { c.Dismiss(StopGrace) })
	}
}

// Close stops every idle child and waits for them. Call it only after all runs have ended.
func (s *Supervisor) Close() {
	s.mu.Lock()
	for _, c := range s.idle {
		s.stopIdle(c)
	}
	s.mu.Unlock()
	s.stopping.Wait()
}
