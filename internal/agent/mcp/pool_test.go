package mcp

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"sync"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"reins/internal/core/run"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func countPrograms(p *Pool) int {
	files, _ := filepath.Glob(filepath.Join(p.PIDDir, "*.pid"))
	return len(files)
}

func TestRunsShareAProgramUntilItIsIdle(t *testing.T) {
	t.Parallel()
	a := agentWith(stdioServer(t))
	p := newPool(t)
	p.Idle = time.Nanosecond
	_, err := p.Toolset(t.Context(), run.Task{Agent: a, Run: run.Run{Input: run.Input{From: run.Sender{NoTools: true}}}})
	expect.OK(t, err)
	expect.Equal(t, "programs for a guest", countPrograms(p), 0)

	var runs [4]*testRun
	var all sync.WaitGroup
	for i := range runs {
		all.Go(func() { runs[i] = startRun(t, p, a) })
	}
	all.Wait()
	expect.Equal(t, "programs", countPrograms(p), 1)
	for _, r := range runs {
		expect.Equal(t, "echo", r.call("s__echo_it", "{}"), "{}")
		r.end()
	}
	reinstest.Until(t, "the program has ended", func() bool { return countPrograms(p) == 0 })
	expect.Equal(t, "echo", startRun(t, p, a).call("s__echo_it", "{}"), "{}")
}

func TestNewSettingsReplaceTheProgram(t *testing.T) {
	t.Parallel()
	s := stdioServer(t)
	p := newPool(t)
	old := startRun(t, p, agentWith(s))
	s.Env = map[string]string{"ADDED": "1"}
	next := startRun(t, p, agentWith(s))
	expect.Contains(t, next.call("s__env", "{}"), "ADDED=1")
	expect.Lacks(t, old.call("s__env", "{}"), "ADDED", "Error")
	old.end()
	reinstest.Until(t, "the old program has ended", func() bool { return countPrograms(p) == 1 })
	next.end()
	startRun(t, p, run.Agent{ID: "main"})
	reinstest.Until(t, "the removed server has ended", func() bool { return countPrograms(p) == 0 })
}

func TestDeadServerIsRetriedAfterABackoff(t *testing.T) {
	t.Parallel()
	requests := &requestLog{Handler: http.NotFoundHandler()}
	a := agentWith(httpServer(t, requests))
	p := newPool(t)
	startRun(t, p, a)
	s := p.current[serverKey{"main", "s"}]
	s.latest.ended = time.Now().Add(time.Hour)
	posts := requests.count("POST")
	requests.replace(handler(newTestServer(), nil))
	r := startRun(t, p, a)
	expect.Contains(t, r.warnings, "MCP server s is unavailable", "HTTP 404")
	expect.Contains(t, r.Instructions, "unavailable now: s.")
	expect.Equal(t, "requests", requests.count("POST"), posts)

	s.latest.ended = time.Now().Add(-5 * time.Second)
	expect.Equal(t, "echo", startRun(t, p, a).call("s__echo_it", "{}"), "{}")
}

func TestSlowServerCostsOnlyItsOwnTools(t *testing.T) {
	t.Parallel()
	gate := make(chan struct{})
	inner := handler(newTestServer(), nil)
	slow := httpServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		<-gate
		inner.ServeHTTP(w, r)
	}))
	slow.StartTimeout = run.Duration(time.Millisecond)
	a := agentWith(httpServer(t, handler(newTestServer(), nil)))
	a.MCP["slow"] = slow
	p := newPool(t)
	r := startRun(t, p, a)
	expect.Contains(t, r.warnings, "slow is unavailable", "start_timeout of 1ms")
	expect.Equal(t, "echo", r.call("s__echo_it", "{}"), "{}")

	first := p.current[serverKey{"main", "slow"}].latest
	startRun(t, p, a)
	close(gate)
	<-first.done
	expect.Contains(t, startRun(t, p, a).names(), "slow__echo_it")
	expect.Equal(t, "the only attempt", p.current[serverKey{"main", "slow"}].latest, first)
}

func TestListOverHTTPIsRenewed(t *testing.T) {
	t.Parallel()
	server := newTestServer()
	a := agentWith(httpServer(t, handler(server, nil)))
	p := newPool(t)
	startRun(t, p, a)
	addTool(server, "later", nil)
	p.current[serverKey{"main", "s"}].latest.ended = time.Now().Add(-toolListTTL)
	expect.Contains(t, startRun(t, p, a).names(), "s__later")
}

func TestFailedListDoesNotCancelACallInFlight(t *testing.T) {
	t.Parallel()
	server := newTestServer()
	began := make(chan struct{})
	gate := make(chan struct{})
	addTool(server, "long", func(context.Context, *sdk.CallToolRequest) string {
		close(began)
		<-gate
		return "done"
	})
	requests := &requestLog{Handler: handler(server, nil)}
	a := agentWith(httpServer(t, requests))
	p := newPool(t)
	result := make(chan string)
	r := startRun(t, p, a)
	p.current[serverKey{"main", "s"}].latest.ended = time.Now().Add(-toolListTTL)
	go func() { result <- r.call("s__long", "{}") }()
	<-began
	for _, status := range []int{http.StatusTooManyRequests, http.StatusForbidden} {
		requests.replace(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
		expect.Contains(t, startRun(t, p, a).warnings, fmt.Sprint("HTTP ", status))
		p.current[serverKey{"main", "s"}].latest.ended = time.Now().Add(-time.Hour)
	}
	close(gate)
	expect.Equal(t, "result", <-result, "done")
}

func TestTooManyTools(t *testing.T) {
	t.Parallel()
	server := newTestServer()
	for i := range 52 {
		addTool(server, fmt.Sprint("t", i), nil)
	}
	a := agentWith(httpServer(t, handler(server, nil)))
	a.MCP["second"] = a.MCP["s"]
	r := startRun(t, newPool(t), a)
	expect.Equal(t, "tools", len(r.Tools), maxTools)
	expect.Contains(t, r.warnings, "second: 20 of its tools are left out")
}
