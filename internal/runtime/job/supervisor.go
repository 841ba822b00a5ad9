package job

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"reins/internal/auth"
	"reins/internal/run"
	"reins/internal/sandbox"
	"reins/internal/workspace"
)

const (
	defaultIdle = 10 * time.Minute
	stopGrace   = 2 * time.Second
	maxBackoff  = 30 * time.Second
	stderrTail  = 4 << 10
)

// Supervisor starts agents' processes on first use, and keeps them between jobs.
type Supervisor struct {
	Tenant string
	Places workspace.Places
	// PIDDir holds a file for each process, by which Reap clears up after a crash.
	PIDDir string
	Log    *slog.Logger
	// Idle is how long a process is kept without a job; 10 minutes by default.
	Idle time.Duration

	mu       sync.Mutex
	resting  map[string]*agent // by agent id
	failures map[string]failures
	retiring sync.WaitGroup
}

// failures is an agent's run of bad luck.
type failures struct {
	count int
	last  time.Time
}

// agent is a job agent that can be called.
type agent struct {
	api
	id                            string
	callbackToken, workspaceToken string
	// process is nil for an agent that Reins did not start.
	process *sandbox.Process
	stderr  *workspace.Ends
	retire  *time.Timer
	// dismissed is set once Reins has chosen to end the process.
	dismissed bool
}

// attach reaches an agent that is already running. Its token opens the bridge too.
func attach(a run.Agent) *agent {
	return &agent{api: api{a.URL, a.Token}, id: a.ID, callbackToken: a.Token, workspaceToken: a.Token}
}

// gone is closed when the agent's process has ended.
func (a *agent) gone() <-chan struct{} {
	if a.process == nil {
		return nil
	}
	return a.process.Done()
}

func (a *agent) isGone() bool {
	select {
	case <-a.gone():
		return true
	default:
		return false
	}
}

func (a *agent) dismiss(grace time.Duration) {
	if a.process != nil {
		a.dismissed = !a.isGone()
		a.process.Stop(grace)
	}
}

// Reap ends what an earlier gateway left running.
func (s *Supervisor) Reap() {
	files, _ := filepath.Glob(filepath.Join(s.PIDDir, "*.pid"))
	for _, file := range files {
		sandbox.Reap(file)
	}
}

// acquire returns an agent that is ready for a job.
func (s *Supervisor) acquire(ctx context.Context, a run.Agent, bridge *net.TCPAddr) (*agent, error) {
	s.mu.Lock()
	kept, failed := s.resting[a.ID], s.failures[a.ID]
	delete(s.resting, a.ID)
	s.mu.Unlock()
	if kept != nil {
		if kept.retire.Stop(); kept.healthy(ctx) {
			return kept, nil
		}
		kept.dismiss(0)
	}
	if failed.count > 0 {
		if err := sleep(ctx, time.Until(failed.last.Add(min(maxBackoff, 250*time.Millisecond<<min(failed.count, 8)))), nil); err != nil {
			return nil, err
		}
	}
	started := attach(a)
	if a.URL == "" {
		var err error
		if started, err = s.start(a, bridge); err != nil {
			return nil, run.Errorf(run.CodeAgentUnavailable, "agent %s could not be started: %v", a.ID, err)
		}
	}
	if err := started.await(ctx, cmp.Or(time.Duration(a.StartTimeout), defaultStartTimeout)); err != nil {
		// It has failed, unless it was only the run that did not wait.
		started.dismiss(0)
		started.dismissed = ctx.Err() != nil
		s.release(started)
		return nil, err
	}
	return started, nil
}

func (s *Supervisor) start(a run.Agent, bridge *net.TCPAddr) (*agent, error) {
	port, err := freePort()
	if err == nil {
		err = os.MkdirAll(s.PIDDir, 0o700)
	}
	if err != nil {
		return nil, err
	}
	child := &agent{
		api: api{"http://127.0.0.1:" + strconv.Itoa(port), auth.NewToken()},
		id:  a.ID, callbackToken: auth.NewToken(), workspaceToken: auth.NewToken(), stderr: &workspace.Ends{Limit: stderrTail},
	}
	shell, base := s.Places.Shell(a), "http://"+bridge.String()
	shell.Profile.Listen, shell.Profile.Connect = []int{port}, []int{bridge.Port}
	for name, value := range map[string]string{
		"AGENT2_LOCAL_PORT": strconv.Itoa(port), "AGENT2_LOCAL_API_TOKEN": child.token, "AGENT2_LOCAL_TENANT_ID": s.Tenant,
		"AGENT2_LLM_BASE_URL":    base + "/v1",
		"AGENT2_LA_CALLBACK_URL": base, "AGENT2_LA_CALLBACK_TOKEN": child.callbackToken,
		"AGENT2_LA_WORKSPACE_URL": base, "AGENT2_LA_WORKSPACE_TOKEN": child.workspaceToken,
	} {
		shell.Env[name] = value
	}
	// An earlier process may still be retiring, so each has a file of its own.
	pidFile := filepath.Join(s.PIDDir, a.ID+"."+strconv.Itoa(port)+".pid")
	child.process, err = sandbox.Start(sandbox.Command{Argv: a.Command, Env: shell.Env, Stderr: child.stderr, PIDFile: pidFile}, shell.Profile)
	return child, err
}

func freePort() (int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}

// await returns once the agent is healthy.
func (a *agent) await(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, run.Errorf(run.CodeAgentUnavailable,
		"agent %s did not answer within %s: see the gateway's log, or raise start_timeout", a.id, run.Duration(timeout)))
	defer cancel()
	for delay := 10 * time.Millisecond; !a.healthy(ctx); delay = min(delay*3/2, 500*time.Millisecond) {
		if err := sleep(ctx, delay, a.gone()); err != nil {
			return err
		}
		if a.isGone() {
			return run.Errorf(run.CodeAgentUnavailable, "agent %s exited with status %d as it started: the gateway's log has what it said", a.id, a.process.ExitCode())
		}
	}
	return nil
}

// release takes an agent back after a job.
func (s *Supervisor) release(a *agent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.resting == nil {
		s.resting, s.failures = map[string]*agent{}, map[string]failures{}
	}
	switch {
	case a.process == nil || a.dismissed:
	case a.isGone():
		s.failures[a.id] = failures{s.failures[a.id].count + 1, time.Now()}
		s.Log.Error("a job agent has failed", "agent", a.id, "status", a.process.ExitCode(), "stderr", a.stderr.String())
	default:
		delete(s.failures, a.id)
		s.resting[a.id] = a
		a.retire = time.AfterFunc(cmp.Or(s.Idle, defaultIdle), func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.retire(a)
		})
	}
}

// retire ends an agent that is still resting. The caller holds s.mu.
func (s *Supervisor) retire(a *agent) {
	if s.resting[a.id] == a {
		delete(s.resting, a.id)
		a.retire.Stop()
		s.retiring.Go(func() { a.dismiss(stopGrace) })
	}
}

// Close ends every process. No job is running.
func (s *Supervisor) Close() {
	s.mu.Lock()
	for _, a := range s.resting {
		s.retire(a)
	}
	s.mu.Unlock()
	s.retiring.Wait()
}

// sleep waits for a time, or until wake is closed. It fails if ctx ends first.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) error {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(d):
	}
	return context.Cause(ctx)
}
