// Package mcp gives the built-in agent the tools of MCP servers, over stdio and
// streamable HTTP.
//
// It has a client of its own, for tools alone, because linking that of
// modelcontextprotocol/go-sdk v1.8.0 adds 1.9 MB to the stripped binary and
// allocates 120 KB at every start, whether or not a server is configured. The
// tests use the SDK's server as their counterpart.
package mcp

import (
	"cmp"
	"context"
	"log/slog"
	"reflect"
	"sync"
	"time"

	"reins/internal/core/run"
	"reins/internal/host/workspace"
)

const defaultIdle = 30 * time.Minute

// Pool holds the connections to every agent's servers. Each is made for the
// first run that needs it, and shared by the agent's runs from then on.
type Pool struct {
	Roots workspace.Roots
	// PIDDir holds a file for each program, for clearing up after a crash.
	PIDDir             string
	Version, UserAgent string
	Log                *slog.Logger
	// Idle is how long a server is kept without a run; 30 minutes by default.
	Idle time.Duration

	mu      sync.Mutex
	current map[serverKey]*server
	// open also has those whose settings are out of date, until their last run ends.
	open    map[*server]bool
	closing sync.WaitGroup
}

type serverKey struct{ agent, name string }

func (p *Pool) settingsOf(a run.Agent, name string) settings {
	s := settings{MCPServer: a.MCP[name]}
	if s.Command != nil {
		s.shell = p.Roots.Shell(p.Roots.Server(a, name))
	}
	return s
}

func (p *Pool) newServer(a run.Agent, name string) *server {
	s := &server{pool: p, serverKey: serverKey{a.ID, name}, settings: p.settingsOf(a, name)}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// lease returns the named servers of an agent, and keeps them until ctx ends. It
// lets go of those that the agent's settings no longer describe.
func (p *Pool) lease(ctx context.Context, a run.Agent, names []string) (servers []*server) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for k, s := range p.current {
		if k.agent == a.ID && !reflect.DeepEqual(s.settings, p.settingsOf(a, k.name)) {
			delete(p.current, k)
			if s.leases == 0 {
				p.retire(s)
			}
		}
	}
	for _, name := range names {
		s := p.current[serverKey{a.ID, name}]
		if s == nil {
			if p.current == nil {
				p.current, p.open = map[serverKey]*server{}, map[*server]bool{}
			}
			s = p.newServer(a, name)
			p.current[s.serverKey], p.open[s] = s, true
		}
		s.leases++
		s.stopIdleTimer()
		context.AfterFunc(ctx, func() { p.release(s) })
		servers = append(servers, s)
	}
	return servers
}

func (p *Pool) release(s *server) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.leases--
	if s.leases > 0 {
		return
	}
	if p.current[s.serverKey] != s {
		p.retire(s)
		return
	}
	var idle *time.Timer
	idle = time.AfterFunc(cmp.Or(p.Idle, defaultIdle), func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if s.idleTimer == idle {
			p.retire(s)
		}
	})
	s.idleTimer = idle
}

func (s *server) stopIdleTimer() {
	if s.idleTimer != nil {
		s.idleTimer.Stop()
		s.idleTimer = nil
	}
}

// retire closes a server, if that has not been done. The caller holds p.mu.
func (p *Pool) retire(s *server) {
	if p.current[s.serverKey] == s {
		delete(p.current, s.serverKey)
	}
	s.stopIdleTimer()
	if p.open[s] {
		delete(p.open, s)
		p.closing.Go(s.close)
	}
}

// Close ends every connection and program. No run is under way.
func (p *Pool) Close() {
	p.mu.Lock()
	for s := range p.open {
		p.retire(s)
	}
	p.mu.Unlock()
	p.closing.Wait()
}

// Probe connects to one of an agent's servers apart from any run, and closes it
// again. It returns the names of the tools that the agent would have, and what a
// run would be warned of.
func (p *Pool) Probe(ctx context.Context, a run.Agent, name string) (tools, faults []string, err error) {
	s := p.newServer(a, name)
	defer s.close()
	ready, err := s.waitReady(ctx, true)
	if err != nil {
		return nil, nil, err
	}
	for _, o := range ready.toolList.tools {
		tools = append(tools, o.Name)
	}
	return tools, ready.toolList.warnings, nil
}
