package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"reins/internal/base/retry"
	"reins/internal/core/run"
	"reins/internal/host/workspace"
)

const (
	defaultStartTimeout = 20 * time.Second
	defaultTimeout      = 2 * time.Minute
	// An attempt goes on for attemptTimeout though no run waits, as npx may be downloading.
	attemptTimeout = 2 * time.Minute
	// retryWait is all that a run waits for a server that timed out the last time.
	retryWait = 2 * time.Second
	// toolListTTL is how long a list of tools is used if the server cannot announce a change.
	toolListTTL = time.Minute
)

var (
	errStopped  = errors.New("it was stopped")
	errNoAnswer = errors.New("it does not answer")
)

// settings are all that a connection depends on.
type settings struct {
	run.MCPServer
	shell workspace.Shell
}

// server is an agent's server under one set of settings, connected or not.
type server struct {
	pool *Pool
	serverKey
	settings settings
	ctx      context.Context
	cancel   context.CancelFunc
	attempts sync.WaitGroup

	// The pool's lock guards these.
	leases    int
	idleTimer *time.Timer

	mu     sync.Mutex
	latest *attempt
}

// attempt is one try at having a connection and its list of tools.
type attempt struct {
	// Nobody waits for it past deadline.
	deadline time.Time
	done     chan struct{}

	// The rest may be read once done is closed.
	client   *client
	toolList toolList
	err      error
	ended    time.Time
	failures int // in a row
}

func (a *attempt) finished() bool {
	select {
	case <-a.done:
		return true
	default:
		return false
	}
}

// needsNewAttempt reports whether a finished attempt should be followed by another.
func (s *server) needsNewAttempt(a *attempt, forList bool) bool {
	age := time.Since(a.ended)
	if a.err != nil {
		return age >= retry.Backoff{Min: 5 * time.Second, Max: 5 * time.Minute}.Delay(a.failures-1)
	}
	announces := s.settings.URL == "" && !a.client.stateless
	return !a.client.alive() || forList && (a.client.doubted.Load() || !announces && age >= toolListTTL)
}

// waitReady returns an attempt that has succeeded, after a bounded wait. forList
// asks that its menu be up to date.
func (s *server) waitReady(ctx context.Context, forList bool) (*attempt, error) {
	s.mu.Lock()
	if last := s.latest; s.ctx.Err() == nil && (last == nil || last.finished() && s.needsNewAttempt(last, forList)) {
		s.latest = s.startAttempt(cmp.Or(last, &attempt{}))
	}
	a := s.latest
	s.mu.Unlock()
	if a == nil {
		return nil, errStopped
	}
	select {
	case <-a.done:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-time.After(time.Until(a.deadline)):
		if !a.finished() {
			return nil, s.addSandboxHint(fmt.Errorf("it is not ready within its start_timeout of %v", s.startTimeout()))
		}
	}
	return a, a.err
}

func (s *server) startTimeout() run.Duration {
	return cmp.Or(s.settings.StartTimeout, run.Duration(defaultStartTimeout))
}

func (s *server) startAttempt(last *attempt) *attempt {
	wait := time.Duration(s.startTimeout())
	ctx, cancel := context.WithTimeoutCause(s.ctx, max(wait, attemptTimeout), errNoAnswer)
	if errors.Is(last.err, errNoAnswer) {
		wait = min(wait, retryWait)
	}
	a := &attempt{deadline: time.Now().Add(wait), done: make(chan struct{}), client: last.client}
	s.attempts.Go(func() {
		defer close(a.done)
		defer cancel()
		a.err = s.connectAndList(ctx, a)
		if a.err != nil {
			if !a.client.alive() || a.client.underWay.Load() == 0 { // another run's call may yet be answered
				a.closeClient()
			}
			a.err, a.failures = s.addSandboxHint(a.err), last.failures+1
		}
		a.ended = time.Now()
		if a.err != nil && s.ctx.Err() == nil {
			s.pool.Log.Warn("an MCP server is unavailable", "agent", s.agent, "server", s.name, "error", a.err)
		}
	})
	return a
}

// connectAndList lists the tools over the attempt's connection, or else over a new one.
func (s *server) connectAndList(ctx context.Context, a *attempt) (err error) {
	if a.client.alive() {
		if err := s.list(ctx, a); err == nil || a.client.alive() {
			return err
		}
	}
	a.closeClient()
	a.client, err = s.connect()
	if err != nil {
		return err
	}
	if err := a.client.greet(ctx); err != nil {
		return err
	}
	return s.list(ctx, a)
}

func (a *attempt) closeClient() {
	if a.client != nil {
		a.client.close()
		a.client = nil
	}
}

func (s *server) list(ctx context.Context, a *attempt) error {
	listed, err := a.client.list(ctx)
	a.toolList = newToolList(s.name, listed, s.settings.Tools)
	return err
}

func (s *server) connect() (_ *client, err error) {
	c := newClient(s.ctx, s.pool.Version)
	if s.settings.URL != "" {
		c.transport = newEndpoint(c.line, s.settings.MCPServer, s.pool.UserAgent)
	} else if c.transport, err = startProgram(c.line, s.settings.Command, s.settings.shell, s.pool.PIDDir); err != nil {
		c.end(err)
		return nil, err
	}
	return c, nil
}

// addSandboxHint adds how the sandbox may be the cause of a failure to start.
func (s *server) addSandboxHint(err error) error {
	_, exited := errors.AsType[*exit](err)
	switch profile := s.settings.shell.Profile; {
	case s.settings.URL != "" || profile.Off:
	case !profile.Network:
		return fmt.Errorf("%w (its sandbox has no network, which npx and uvx need: see sandbox.network)", err)
	case exited:
		return fmt.Errorf("%w (if it lacks a file, name the folder in its sandbox.read)", err)
	}
	return err
}

// call calls a tool once. It is sent again only if the server has turned it away unread.
func (s *server) call(ctx context.Context, o serverTool, arguments json.RawMessage) (string, error) {
	timeout := cmp.Or(s.settings.Timeout, run.Duration(defaultTimeout))
	for again := true; ; again = false {
		a, err := s.waitReady(ctx, false)
		if err != nil {
			return "", fmt.Errorf("the call was not made, since MCP server %s is unavailable: %w", s.name, err)
		}
		limited, cancel := context.WithTimeoutCause(ctx, time.Duration(timeout), fmt.Errorf("it did not answer within its timeout of %v", timeout))
		result, err := a.client.request(limited, "tools/call", params{Name: o.originalName, Arguments: arguments, schema: o.ownSchema})
		cancel()
		switch _, refused := errors.AsType[*refusal](err); {
		case err == nil:
			return renderResult(result)
		case errors.Is(err, errExpired) && again:
		case refused:
			return "", fmt.Errorf("MCP server %s: %w", s.name, err)
		default:
			return "", fmt.Errorf("MCP server %s: %w; the call may have had its effect all the same", s.name, err)
		}
	}
}

// close returns when nothing is left of the server.
func (s *server) close() {
	s.mu.Lock()
	s.cancel()
	a := s.latest
	s.mu.Unlock()
	s.attempts.Wait()
	if a != nil && a.client != nil {
		a.client.close()
	}
}
