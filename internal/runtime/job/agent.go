package job

import (
	"context"
	"net"
	"strconv"
	"time"

	"reins/internal/base/retry"
	"reins/internal/base/wake"
	"reins/internal/core/auth"
	"reins/internal/core/run"
	"reins/internal/host/supervisor"
)

// agent is a running job agent.
type agent struct {
	client
	callbackToken, workspaceToken string
	// child is nil for an agent that Reins did not start.
	child *supervisor.Child
}

// attach returns an agent that Reins did not start. Its API token is also its token for the bridge.
func attach(a run.Agent) *agent {
	return &agent{client: client{a.URL, a.Token}, callbackToken: a.Token, workspaceToken: a.Token}
}

// done returns a channel that is closed when the agent's process exits, or nil for an attached
// agent.
func (a *agent) done() <-chan struct{} {
	if a.child == nil {
		return nil
	}
	return a.child.Done()
}

func (a *agent) hasExited() bool { return a.child != nil && a.child.Exited() }

// acquire returns an agent that is ready for a job.
func (r Runtime) acquire(ctx context.Context, task run.Task, bridge *net.TCPAddr) (ready *agent, err error) {
	a := task.Agent
	child, err := r.Supervisor.TakeIdle(ctx, task)
	if err != nil {
		return nil, err
	} else if child != nil {
		if kept := child.State.(*agent); kept.healthy(ctx) {
			return kept, nil
		}
		child.Finish(0)
		r.Supervisor.Release(ctx, child)
	}
	if a.URL != "" {
		ready = attach(a)
		return ready, ready.waitHealthy(ctx, a)
	}
	ready, err = r.start(ctx, task, bridge)
	if err != nil {
		return nil, err
	}
	err = ready.waitHealthy(ctx, a)
	if err != nil {
		r.Supervisor.AbortStart(ctx, ready.child)
	}
	return ready, err
}

func (r Runtime) start(ctx context.Context, task run.Task, bridge *net.TCPAddr) (*agent, error) {
	port, err := freePort()
	if err != nil {
		return nil, run.Errorf(run.CodeAgentUnavailable, "agent %s could not be given a port: %v", task.Agent.ID, err)
	}
	started := &agent{callbackToken: auth.NewToken(), workspaceToken: auth.NewToken()}
	started.client = client{"http://127.0.0.1:" + strconv.Itoa(port), auth.NewToken()}
	base := "http://" + bridge.String()
	started.child, err = r.Supervisor.Start(ctx, task, supervisor.Launch{Listen: []int{port}, Connect: []int{bridge.Port}, Env: map[string]string{
		"AGENT2_LOCAL_PORT": strconv.Itoa(port), "AGENT2_LOCAL_API_TOKEN": started.token, "AGENT2_LOCAL_TENANT_ID": r.Tenant(),
		"AGENT2_LLM_BASE_URL":    base + "/v1",
		"AGENT2_LA_CALLBACK_URL": base, "AGENT2_LA_CALLBACK_TOKEN": started.callbackToken,
		"AGENT2_LA_WORKSPACE_URL": base, "AGENT2_LA_WORKSPACE_TOKEN": started.workspaceToken,
	}})
	if err == nil {
		started.child.State = started
	}
	return started, err
}

func freePort() (int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}

// waitHealthy polls the agent until it is healthy, it exits, or its start timeout passes.
func (a *agent) waitHealthy(ctx context.Context, settings run.Agent) error {
	ctx, cancel := supervisor.WithStartTimeout(ctx, settings)
	defer cancel()
	backoff := retry.Backoff{Min: 10 * time.Millisecond, Max: 500 * time.Millisecond}
	for failures := 0; !a.healthy(ctx); failures++ {
		if err := wake.Sleep(ctx, backoff.Delay(failures), a.done()); err != nil {
			return err
		}
		if a.hasExited() {
			return a.child.StartupError()
		}
	}
	return nil
}
