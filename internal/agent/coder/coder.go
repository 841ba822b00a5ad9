// Package coder is Reins's own coding agent. Like any job agent, it is a sandboxed process that
// serves the job API (server.go), and reaches its model, policy and the workspace only through the
// bridge (bridge.go). The steps of a job are in worker.go.
package coder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// Options configure the agent.
type Options struct {
	// Test is the shell command that runs the project's tests. By default it is guessed from the
	// project's files. Setup, if set, is run first on each new branch.
	Test, Setup string
	// Attempts is how often the tests may be run before the job fails; 3 by default.
	Attempts int
	// ReviewPlan makes the agent write a plan first, and follow it only if policy allows.
	ReviewPlan bool

	// Getenv looks up the environment variables that the supervisor sets.
	Getenv    func(string) string
	UserAgent string
	Log       *slog.Logger
}

// environment holds the variables that the supervisor sets for the agent.
type environment struct {
	port, token, tenant          string
	modelURL                     string
	callbackURL, callbackToken   string
	workspaceURL, workspaceToken string
}

func readEnvironment(getenv func(string) string) (e environment, err error) {
	for _, v := range []struct {
		name string
		into *string
	}{
		{"AGENT2_LOCAL_PORT", &e.port}, {"AGENT2_LOCAL_API_TOKEN", &e.token}, {"AGENT2_LOCAL_TENANT_ID", &e.tenant}, {"AGENT2_LLM_BASE_URL", &e.modelURL},
		{"AGENT2_LA_CALLBACK_URL", &e.callbackURL}, {"AGENT2_LA_CALLBACK_TOKEN", &e.callbackToken},
		{"AGENT2_LA_WORKSPACE_URL", &e.workspaceURL}, {"AGENT2_LA_WORKSPACE_TOKEN", &e.workspaceToken},
	} {
		*v.into = getenv(v.name)
		if *v.into == "" {
			return e, fmt.Errorf("%s is not set. The gateway starts this command: "+
				"declare an agent with runtime: job and command: [reins, coder], then use `reins run --agent`", v.name)
		}
	}
	return e, nil
}

// Serve takes jobs until ctx ends.
func Serve(ctx context.Context, opts Options) error {
	env, err := readEnvironment(opts.Getenv)
	if err != nil {
		return err
	}
	opts.Attempts = cmp.Or(opts.Attempts, 3)
	listener, err := net.Listen("tcp", "127.0.0.1:"+env.port)
	if err != nil {
		return err
	}
	s := &server{ctx: ctx, opts: opts, env: env}
	httpServer := &http.Server{Handler: s.routes(), ReadTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = httpServer.Close() })()
	err = httpServer.Serve(listener)
	if errors.Is(err, http.ErrServerClosed) {
		err = nil
	}
	s.workers.Wait()
	return err
}
