package acp

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"reins/internal/core/auth"
	"reins/internal/core/run"
	"reins/internal/host/supervisor"
	"reins/internal/host/workspace"
)

// maxSessions is how many sessions a process serves before it is replaced. Some agents keep a
// subprocess per session.
const maxSessions = 8

// process is an agent's program and the connection to it. It implements sdk.Client by passing each
// request to the current turn.
type process struct {
	agent        string
	child        *supervisor.Child
	conn         *sdk.ClientSideConnection
	transport    *transport
	capabilities sdk.AgentCapabilities
	// key is the program's API key for the bridge. It is valid only during a run.
	key      string
	sessions map[string]sdk.SessionId // by Reins session id
	turn     atomic.Pointer[turn]
}

// acquire returns the agent's idle process if that can take the run, and otherwise starts a new
// one.
func (r Runtime) acquire(ctx context.Context, task run.Task) (*process, error) {
	child, err := r.Supervisor.TakeIdle(ctx, task)
	if err != nil {
		return nil, err
	} else if child != nil {
		if p := child.State.(*process); len(p.sessions) < maxSessions || p.sessions[task.Run.SessionID] != "" {
			return p, nil
		}
		child.Finish(supervisor.StopGrace)
		r.Supervisor.Release(ctx, child)
	}
	p, err := r.start(ctx, task)
	if err != nil {
		return nil, err
	}
	err = p.initialize(ctx, task.Agent, r.Version)
	if err != nil {
		r.Supervisor.AbortStart(ctx, p.child)
	}
	return p, err
}

func (r Runtime) start(ctx context.Context, task run.Task) (*process, error) {
	p := &process{agent: task.Agent.ID, key: auth.NewToken(), sessions: map[string]sdk.SessionId{}}
	launch, err := r.Bridge.LaunchSettings(task.Agent, p.key)
	if err != nil {
		return nil, err
	}
	stdin, toAgent := io.Pipe()
	fromAgent, stdout := io.Pipe()
	connInput, toConn := io.Pipe()
	launch.Stdin, launch.Stdout = stdin, stdout
	p.transport = &transport{toAgent: toAgent}
	go p.transport.read(fromAgent, toConn, p)
	p.child, err = r.Supervisor.Start(ctx, task, launch)
	if err != nil {
		_ = stdout.Close()
		return nil, err
	}
	p.child.State = p
	p.conn = sdk.NewClientSideConnection(p, p.transport, connInput)
	p.conn.SetLogger(slog.New(slog.DiscardHandler)) // the SDK would log the agent's output
	go func() {
		select {
		case <-p.child.Done():
			_ = stdout.Close()
			<-p.conn.Done() // let the connection read the agent's last output
		case <-p.conn.Done():
		}
		_ = connInput.Close()
		p.child.Stop(0)
		_ = stdin.Close()
		_ = stdout.Close()
	}()
	return p, nil
}

func (p *process) initialize(ctx context.Context, a run.Agent, version string) error {
	ctx, cancel := supervisor.WithStartTimeout(ctx, a)
	defer cancel()
	hello, err := p.conn.Initialize(ctx, sdk.InitializeRequest{
		ProtocolVersion: sdk.ProtocolVersionNumber, ClientInfo: &sdk.Implementation{Name: "reins", Version: version},
		ClientCapabilities: sdk.ClientCapabilities{Terminal: true, Fs: sdk.FileSystemCapabilities{ReadTextFile: true, WriteTextFile: true}},
	})
	p.capabilities = hello.AgentCapabilities
	switch {
	case err != nil && ctx.Err() == nil && p.transport.violation.Load() == nil && p.hasExited():
		return p.child.StartupError()
	case err == nil && hello.ProtocolVersion != sdk.ProtocolVersionNumber:
		return run.Errorf(run.CodeAgentUnavailable, "agent %s speaks version %d of the protocol, and Reins speaks %d",
			a.ID, hello.ProtocolVersion, sdk.ProtocolVersionNumber)
	}
	return p.runError(ctx, err)
}

// hasExited reports whether the process has exited. It waits briefly, because a call can fail just
// before the exit is seen.
func (p *process) hasExited() bool {
	select {
	case <-p.conn.Done():
		<-p.child.Done()
	case <-p.child.Done():
	case <-time.After(50 * time.Millisecond):
	}
	return p.child.Exited()
}

// runError converts the error of a call to the agent into the run's error.
func (p *process) runError(ctx context.Context, err error) error {
	const authRequired = -32000
	rpcErr, isRPCErr := errors.AsType[*sdk.RequestError](err)
	switch {
	case err == nil || ctx.Err() != nil:
		return context.Cause(ctx)
	case run.CodeOf(err) != run.CodeInternal:
		return err
	case p.transport.violation.Load() != nil:
		return run.Errorf(run.CodeAgentFailed, "agent %s was stopped: %s", p.agent, *p.transport.violation.Load())
	case p.hasExited():
		return p.child.CrashError()
	case !isRPCErr:
		return run.Errorf(run.CodeAgentFailed, "agent %s gave an answer that cannot be read", p.agent)
	}
	message := workspace.Excerpt(strings.Join(strings.Fields(rpcErr.Message+" "+string(rpcErr.Data)), " "), 500)
	if rpcErr.Code == authRequired {
		return run.Errorf(run.CodeAgentUnavailable,
			"agent %s wants a login (%s): set it up to use ANTHROPIC_API_KEY or OPENAI_API_KEY, which hold its key to the bridge", p.agent, message)
	}
	return run.Errorf(run.CodeAgentFailed, "agent %s failed: %s", p.agent, message)
}

// withTurn serves a request from the agent within the current turn, and converts errors to JSON-RPC
// errors. It refuses a request for any other session.
func withTurn[Out any](ctx context.Context, p *process, session sdk.SessionId, serve func(*turn, context.Context) (Out, error)) (none Out, _ error) {
	t := p.turn.Load()
	if t == nil || t.session != session || !t.enter() {
		return none, &sdk.RequestError{Code: -32600, Message: "that session has no turn under way, or too many calls"}
	}
	defer t.leave()
	call, cancel := context.WithCancel(t.ctx)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	var out Out
	err := t.failOnPanic(func() (err error) {
		out, err = serve(t, call)
		return err
	})
	switch {
	case err == nil:
		return out, nil
	case errors.Is(err, fs.ErrNotExist):
		return none, &sdk.RequestError{Code: -32002, Message: err.Error()}
	}
	return none, &sdk.RequestError{Code: -32603, Message: err.Error()}
}

// CreateElicitation implements sdk.Client. Reins does not offer it.
func (*process) CreateElicitation(context.Context, sdk.CreateElicitationRequest) (none sdk.CreateElicitationResponse, _ error) {
	return none, sdk.NewMethodNotFound(sdk.ClientMethodElicitationCreate)
}

// CompleteElicitation implements sdk.Client.
func (*process) CompleteElicitation(context.Context, sdk.CompleteElicitationNotification) error {
	return nil
}
