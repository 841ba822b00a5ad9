package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"reins/internal/agent/tool"
	"reins/internal/core/run"
	"reins/internal/host/document"
	"reins/internal/host/sandbox"
	"reins/internal/host/workspace"
	"reins/internal/testkit/expect"
)

const (
	serveFlag = "--serve-mcp"
	// statelessVersion is the first revision that does not begin with initialize.
	statelessVersion = "2026-07-28"
)

func TestMain(m *testing.M) {
	sandbox.Main()
	document.Main()
	if len(os.Args) >= 2 && os.Args[1] == serveFlag {
		fmt.Println("a banner, which is not JSON")
		fmt.Println(`{"level":"info","message":"a log line, which is not JSON-RPC"}`)
		s := newTestServer(os.Args[2:]...)
		if slices.Contains(os.Args, statelessVersion) {
			s.AddReceivingMiddleware(rejectInitialize)
		}
		_ = s.Run(context.Background(), &sdk.StdioTransport{})
		syscall.Exit(0)
	}
	os.Exit(m.Run())
}

func rejectInitialize(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, r sdk.Request) (sdk.Result, error) {
		if method == "initialize" {
			return nil, errors.ErrUnsupported
		}
		return next(ctx, method, r)
	}
}

func addTool(s *sdk.Server, name string, do func(context.Context, *sdk.CallToolRequest) string) {
	const input = `{"type":"object","properties":{"text":{"type":"string","x-mcp-header":"Text"}}}`
	definition := &sdk.Tool{Name: name, InputSchema: json.RawMessage(input)}
	s.AddTool(definition, func(ctx context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: do(ctx, r)}}}, nil
	})
}

// newTestServer returns a server of the official SDK that lists two tools per page.
func newTestServer(versions ...string) *sdk.Server {
	if len(versions) == 0 {
		versions = nil
	}
	s := sdk.NewServer(&sdk.Implementation{Name: "counterpart", Version: "1"}, &sdk.ServerOptions{PageSize: 2, SupportedProtocolVersions: versions})
	began := make(chan struct{})
	cancelled := make(chan struct{})
	for name, do := range map[string]func(context.Context, *sdk.CallToolRequest) string{
		"echo.it": func(_ context.Context, r *sdk.CallToolRequest) string { return string(r.Params.Arguments) },
		"env":     func(context.Context, *sdk.CallToolRequest) string { return strings.Join(os.Environ(), "\n") },
		"exit": func(context.Context, *sdk.CallToolRequest) string {
			fmt.Fprintln(os.Stderr, "out of cheese")
			syscall.Exit(3)
			return ""
		},
		"hang": func(ctx context.Context, _ *sdk.CallToolRequest) string {
			close(began)
			<-ctx.Done()
			close(cancelled)
			return ""
		},
		"began": func(context.Context, *sdk.CallToolRequest) string {
			<-began
			return ""
		},
		"cancelled": func(context.Context, *sdk.CallToolRequest) string {
			<-cancelled
			return ""
		},
		"ask": func(ctx context.Context, r *sdk.CallToolRequest) string {
			_, err := r.Session.ListRoots(ctx, nil) //nolint:staticcheck // servers still do
			return fmt.Sprint("ping: ", r.Session.Ping(ctx, nil), ", roots: ", err)
		},
		"grow": func(context.Context, *sdk.CallToolRequest) string {
			addTool(s, "grown", nil)
			return ""
		},
	} {
		addTool(s, name, do)
	}
	return s
}

// stdioServer runs this test binary as the test server, without the sandbox, which has its own tests.
func stdioServer(t *testing.T, versions ...string) run.MCPServer {
	self, err := os.Executable()
	expect.OK(t, err)
	return run.MCPServer{Command: append([]string{self, serveFlag}, versions...), Sandbox: &run.Sandbox{Off: true}}
}

func scriptServer(text string) run.MCPServer {
	return run.MCPServer{Command: workspace.ShellArgv(text), Sandbox: &run.Sandbox{Off: true}}
}

func handler(s *sdk.Server, opts *sdk.StreamableHTTPOptions) http.Handler {
	return sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return s }, opts)
}

func httpServer(t *testing.T, h http.Handler) run.MCPServer {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return run.MCPServer{URL: server.URL + "/mcp"}
}

// newPool must be called after the servers are started, so that the pool is closed first.
func newPool(t *testing.T) *Pool {
	p := &Pool{Roots: workspace.Roots{Default: t.TempDir()}, PIDDir: t.TempDir(), Version: "test", Log: slog.New(slog.DiscardHandler)}
	t.Cleanup(p.Close)
	return p
}

// testRun stands in for a run: it holds the tools and the warnings that a Pool gave it.
type testRun struct {
	run.Journal
	tool.Toolset
	t        *testing.T
	end      context.CancelFunc
	warnings string
}

func (r *testRun) Record(_ context.Context, step run.Step) error {
	for _, e := range step.Events {
		r.warnings += string(e.Data)
	}
	return nil
}

func agentWith(s run.MCPServer) run.Agent {
	return run.Agent{ID: "main", Env: map[string]string{"AGENTS_OWN": "1"}, MCP: map[string]run.MCPServer{"s": s}}
}

func startRun(t *testing.T, p *Pool, a run.Agent) *testRun {
	t.Helper()
	ctx, end := context.WithCancel(t.Context())
	r := &testRun{t: t, end: end}
	var err error
	r.Toolset, err = p.Toolset(ctx, run.Task{Agent: a, Journal: r})
	expect.OK(t, err)
	return r
}

func (r *testRun) names() (all string) {
	for _, t := range r.Tools {
		all += t.Name + " "
	}
	return strings.TrimSpace(all)
}

func (r *testRun) call(name, input string) string { return r.callIn(r.t.Context(), name, input) }

func (r *testRun) callIn(ctx context.Context, name, input string) (text string) {
	for _, t := range r.Tools {
		if t.Name != name {
			continue
		}
		plan, err := t.Plan(json.RawMessage(input))
		if err == nil {
			text, err = plan.Do(new(tool.Call).NewContext(ctx))
		}
		if err != nil {
			return "Error: " + err.Error()
		}
		return text
	}
	r.t.Errorf("there is no tool %s among %q; warnings: %s", name, r.names(), r.warnings)
	return ""
}

// requestLog records the methods of HTTP requests, and passes them to a handler that can be replaced.
type requestLog struct {
	http.Handler
	mu   sync.Mutex
	seen string
}

func (l *requestLog) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	l.mu.Lock()
	l.seen += r.Method + " "
	h := l.Handler
	l.mu.Unlock()
	h.ServeHTTP(w, r)
}

func (l *requestLog) count(method string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.seen, method)
}

func (l *requestLog) replace(h http.Handler) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Handler = h
}
