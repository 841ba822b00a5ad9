// Package job is the runtime of job agents: separate programs, usually coding
// agents, that take work over a small HTTP API on loopback. It starts them in
// the sandbox, is their only way to a model, and believes nothing they say: of
// each frame that they send, only a few checked fields are kept.
package job

import (
	"cmp"
	"context"
	"encoding/json"
	"net"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/google/uuid"

	"reins/internal/auth"
	"reins/internal/guard/bridge"
	"reins/internal/run"
)

const (
	defaultStartTimeout = 30 * time.Second
	defaultCancelGrace  = 10 * time.Second
	// submitted is the checkpoint of a run whose job may have begun.
	submitted = `{"submitted":true}`
)

// Runtime implements run.Runtime. The engine gives it one run of an agent at a time.
type Runtime struct {
	Bridge     *bridge.Bridge
	Supervisor *Supervisor
}

// Check implements run.Runtime.
func (r Runtime) Check(a run.Agent) error {
	if _, err := r.Bridge.Models.Find(a.Model); err != nil {
		return run.BadField("model", "%v", err)
	}
	if _, ok := repoOf(a); !ok {
		return run.BadField("repo", "must read provider/org/name, such as github/acme/app")
	}
	u, err := url.Parse(a.URL)
	switch {
	case (len(a.Command) == 0) == (a.URL == ""):
		return run.BadField("command", "a job agent needs either a command, or the url and token of one that is running")
	case a.URL == "" && a.Token != "":
		return run.BadField("token", "goes with url: an agent that Reins starts is given a token of its own")
	case a.URL == "":
	case err != nil || u.Scheme != "http" || u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback():
		return run.BadField("url", "must be on this machine, such as http://127.0.0.1:8700, since the bridge is")
	case len(a.Token) < 16 || run.CheckName("", a.Token, 1024) != nil:
		return run.BadField("token", "must be the agent's API token, of 16 characters or more")
	}
	return r.Bridge.Places.Check(a)
}

var repoName = regexp.MustCompile(`^([\w.-]{1,64})/([\w./-]{1,256})/([\w.-]{1,128})$`)

func repoOf(a run.Agent) (bridge.Repo, bool) {
	parts := repoName.FindStringSubmatch(cmp.Or(a.Repo, "local/local/"+a.ID))
	if parts == nil {
		return bridge.Repo{}, false
	}
	return bridge.Repo{Provider: parts[1], Org: parts[2], Repo: parts[3]}, true
}

// Run implements run.Runtime.
func (r Runtime) Run(ctx context.Context, task run.Task) (run.Result, error) {
	if task.Run.Options.Compact != nil {
		return run.Result{}, nil
	}
	if err := task.Agent.Takes(task.Run.Input); err != nil { // it may have had another runtime then
		return run.Result{}, err
	}
	j := &job{task: task, scope: scope{
		Tenant:    r.Supervisor.Tenant,
		Workspace: r.derive("workspace", task.Agent.ID),
		Job:       r.derive("job", task.Run.ID, task.Run.CreatedAt.UTC().Format(time.RFC3339Nano)),
	}}
	if task.Checkpoint != nil {
		if task.Agent.URL != "" { // that agent has outlived the restart, but its key has not
			_ = attach(task.Agent).cancel(ctx, j.Job, "interrupted")
		}
		return run.Result{}, run.Errorf(run.CodeInterrupted, "the gateway stopped while the job was running: check the workspace, then submit it again")
	}
	if err := ctx.Err(); err != nil {
		return run.Result{}, err
	}

	m, err := r.Bridge.Models.Find(task.Agent.Model)
	if err != nil {
		return run.Result{}, err
	}
	address, err := r.Bridge.Addr()
	if err != nil {
		return run.Result{}, run.Errorf(run.CodeAgentUnavailable, "%v", err)
	}
	if j.agent, err = r.Supervisor.acquire(ctx, task.Agent, address); err != nil {
		return run.Result{}, err
	}
	defer r.Supervisor.release(j.agent)

	body := jobBody{
		JobID: j.Job, TenantID: j.Tenant, WorkspaceID: j.Workspace, WorkspacePath: string(r.Bridge.Places.Of(task.Agent)),
		Kind: cmp.Or(task.Run.Options.Job.Kind, "fix"), IncidentID: task.Run.Options.Job.IncidentID, Options: task.Run.Options.Job.Options,
	}
	body.Repo, _ = repoOf(task.Agent)
	body.LLM.Alias, body.LLM.Key = m.Alias, auth.NewToken()
	if body.Request.Text, err = task.Guard.Screen(ctx, run.WithInstructions(task.Agent.Instructions+"\n\n"+task.Run.Options.Instructions, task.Run.Message)); err != nil {
		return run.Result{}, err
	}
	if err := task.Record(ctx, run.Step{Checkpoint: json.RawMessage(submitted)}); err != nil {
		return run.Result{}, err
	}

	lease := r.Bridge.Open(ctx, task, bridge.Access{
		ModelKey: body.LLM.Key, CallbackToken: j.agent.callbackToken, WorkspaceToken: j.agent.workspaceToken, JobID: j.Job, Repo: body.Repo,
	})
	result, err := j.see(ctx, body)
	var refusal string
	if result.Model, refusal = lease.End(); refusal != "" && ctx.Err() == nil && err != nil {
		err = run.Errorf(run.CodeOf(err), "%v; Reins had refused it a model call: %s", run.Public(err), refusal)
	}
	return result, err
}

// derive makes a UUID that is the same whenever it is made of the same names.
func (r Runtime) derive(names ...string) string {
	return uuid.NewSHA1(uuid.NameSpaceOID, []byte(r.Supervisor.Tenant+"\n"+strings.Join(names, "\n"))).String()
}
