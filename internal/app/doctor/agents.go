package doctor

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"net"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"reins/client"
	"reins/internal/agent/knowledge"
	"reins/internal/agent/mcp"
	"reins/internal/core/run"
	"reins/internal/core/store"
	"reins/internal/host/sandbox"
	"reins/internal/host/workspace"
	"reins/internal/model"
	"reins/internal/runtime/webhook"
)

// Surroundings are what agents depend on.
type Surroundings struct {
	// Node is this one's name, if the config gives it one.
	Node   string
	Roots  workspace.Roots
	Models *model.Catalog
	MCP    *mcp.Pool
	// Secrets is nil if the database could not be read.
	Secrets   map[string]store.Webhook
	SecretKey string
	// Runners is nil unless a running gateway has listed them.
	Runners *client.RunnerList
}

// Agent checks what an agent with sound settings needs in order to run.
func (s Surroundings) Agent(a run.Agent) []Check {
	checks := []Check{s.agent(a)}
	if a.Runner != "" || s.elsewhere(a) || !a.Capabilities.Accepts("skills") {
		return checks
	}
	checks = append(checks, s.skills(a))
	for _, name := range slices.Sorted(maps.Keys(a.MCP)) {
		checks = append(checks, s.server(a, name))
	}
	return checks
}

func (s Surroundings) elsewhere(a run.Agent) bool { return a.Node != "" && a.Node != s.Node }

// skills says nothing of an agent that has no instruction files and no skills.
func (s Surroundings) skills(a run.Agent) Check {
	return Check{Name: "skills " + a.ID, Look: func(_ context.Context, n *Notes) {
		var sound []string
		for _, f := range knowledge.Inspect(s.Roots, a) {
			switch {
			case f.Problem != "":
				n.warnf("%s", f.Problem)
			case f.Unused != "":
				n.add(Skipped, "%s is not offered: %s", f.Path, f.Unused)
			default:
				sound = append(sound, cmp.Or(f.Skill, f.Path))
			}
		}
		if len(sound) > 0 {
			n.add(OK, "%s", run.Clip(strings.Join(sound, ", "), 300))
		}
	}}
}

// server starts an MCP program as a run would, and so may fill that program's own folder.
func (s Surroundings) server(a run.Agent, name string) Check {
	return Check{Name: "mcp " + a.ID + "/" + name, Remote: true, Longer: time.Duration(a.MCP[name].StartTimeout), Look: func(ctx context.Context, n *Notes) {
		tools, faults, err := s.MCP.Probe(ctx, a, name)
		if err != nil {
			n.faultf("%v: check the server, and agents.%s.mcp.%s", err, a.ID, name)
		}
		n.okf("tools: %d", len(tools))
		for _, fault := range faults {
			n.warnf("%s", fault)
		}
	}}
}

func (s Surroundings) agent(a run.Agent) Check {
	return Check{Name: "agent " + a.ID, Look: func(ctx context.Context, n *Notes) {
		switch {
		case a.Runner != "":
			s.onRunner(a, n)
		case a.Capabilities.Callback:
			if s.Secrets != nil {
				n.fault(webhook.Usable(a, s.Secrets[a.ID], s.SecretKey))
			}
			n.okf("%s; nothing was sent to it", a.Runtime)
		case s.elsewhere(a):
			n.add(Skipped, "it works only on node %s: run `reins doctor` where node.name is that", a.Node)
		case a.Capabilities.Workspace:
			s.local(ctx, a, n)
			n.okf("%s, in %s", a.Runtime, s.Roots.Of(a))
		}
	}}
}

func (s Surroundings) onRunner(a run.Agent, n *Notes) {
	if s.Runners == nil {
		n.add(Skipped, "only a running gateway knows of runner %s", a.Runner)
		return
	}
	i := slices.IndexFunc(s.Runners.Runners, func(r client.Runner) bool { return r.Name == a.Runner })
	if i < 0 {
		n.faultf("there is no runner %s: run `reins runners add %[1]s`", a.Runner)
	} else if r := s.Runners.Runners[i]; r.State != "connected" {
		n.warnf("runner %s is %s, so its runs wait: run `reins runners connect` there", r.Name, r.State)
	} else if !slices.Contains(r.Offers, a.ID) {
		n.faultf("runner %s does not offer it: add it to that machine's config", r.Name)
	}
	n.okf("on runner %s", a.Runner)
}

func (s Surroundings) local(ctx context.Context, a run.Agent, n *Notes) {
	dir := string(s.Roots.Of(a))
	if nearest, err := writable(dir); err != nil {
		n.faultf("its workspace: %v: mend that, or choose another", err)
	} else if nearest != dir && a.Workspace != "" {
		n.warnf("its workspace %s does not exist: make it, or correct the path", dir)
	}
	for _, path := range slices.Concat(a.Sandbox.Read, a.Sandbox.Write) {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			n.warnf("its sandbox names %s, which does not exist: make it, or correct the path", path)
		}
	}
	// That there is no model at all is said once, and not for each agent.
	if a.Capabilities.NeedsModel && len(s.Models.List()) > 0 {
		_, err := s.Models.Find(a.Model)
		n.fault(err)
	}
	if len(a.Command) > 0 {
		_, err := sandbox.Command{Argv: a.Command, Env: a.Env}.Find(dir)
		n.fault(cmp.Or(err, s.Roots.Shell(a).Profile.Check()))
	}
	if u, err := url.Parse(a.URL); err == nil && a.URL != "" {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80"))); err != nil {
			n.faultf("%v: start the agent, or correct its url", err)
		} else {
			_ = conn.Close()
		}
	}
	if _, err := exec.LookPath("git"); err != nil && a.Repo != "" {
		n.faultf("its repo needs git, which is not on PATH: install it")
	}
}

// Program checks that a check command can be started.
func Program(name string, argv []string) Check {
	return Check{Name: "check " + name, Look: func(_ context.Context, n *Notes) {
		path, err := exec.LookPath(argv[0])
		if err != nil {
			n.faultf("%v: install it, make it executable, or correct checks.%s", err, name)
		}
		n.okf("%s", path)
	}}
}
