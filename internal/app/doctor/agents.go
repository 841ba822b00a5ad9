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
func (e Surroundings) Agent(a run.Agent) []Check {
	checks := []Check{e.agentCheck(a)}
	if a.Runner != "" || e.onOtherNode(a) || !a.Capabilities.Accepts("skills") {
		return checks
	}
	checks = append(checks, e.skillsCheck(a))
	for _, name := range slices.Sorted(maps.Keys(a.MCP)) {
		checks = append(checks, e.mcpCheck(a, name))
	}
	return checks
}

func (e Surroundings) onOtherNode(a run.Agent) bool { return a.Node != "" && a.Node != e.Node }

// skillsCheck says nothing of an agent that has no instruction files and no skills.
func (e Surroundings) skillsCheck(a run.Agent) Check {
	return Check{Name: "skills " + a.ID, Run: func(_ context.Context, n *Recorder) {
		var loaded []string
		for _, f := range knowledge.Inspect(e.Roots, a) {
			switch {
			case f.Problem != "":
				n.warnf("%s", f.Problem)
			case f.Unused != "":
				n.add(Skipped, "%s is not offered: %s", f.Path, f.Unused)
			default:
				loaded = append(loaded, cmp.Or(f.Skill, f.Path))
			}
		}
		if len(loaded) > 0 {
			n.add(OK, "%s", run.Clip(strings.Join(loaded, ", "), 300))
		}
	}}
}

// mcpCheck starts an MCP program as a run would, and so may fill that program's own folder.
func (e Surroundings) mcpCheck(a run.Agent, name string) Check {
	return Check{Name: "mcp " + a.ID + "/" + name, Remote: true, ExtraTimeout: time.Duration(a.MCP[name].StartTimeout), Run: func(ctx context.Context, n *Recorder) {
		tools, faults, err := e.MCP.Probe(ctx, a, name)
		if err != nil {
			n.faultf("%v: check the server, and agents.%s.mcp.%s", err, a.ID, name)
		}
		n.okf("tools: %d", len(tools))
		for _, fault := range faults {
			n.warnf("%s", fault)
		}
	}}
}

func (e Surroundings) agentCheck(a run.Agent) Check {
	return Check{Name: "agent " + a.ID, Run: func(ctx context.Context, n *Recorder) {
		switch {
		case a.Runner != "":
			e.checkRunner(a, n)
		case a.Capabilities.Callback:
			if e.Secrets != nil {
				n.faultIf(webhook.Usable(a, e.Secrets[a.ID], e.SecretKey))
			}
			n.okf("%s; nothing was sent to it", a.Runtime)
		case e.onOtherNode(a):
			n.add(Skipped, "it works only on node %s: run `reins doctor` where node.name is that", a.Node)
		case a.Capabilities.Workspace:
			e.checkLocal(ctx, a, n)
			n.okf("%s, in %s", a.Runtime, e.Roots.Of(a))
		}
	}}
}

func (e Surroundings) checkRunner(a run.Agent, n *Recorder) {
	if e.Runners == nil {
		n.add(Skipped, "only a running gateway knows of runner %s", a.Runner)
		return
	}
	i := slices.IndexFunc(e.Runners.Runners, func(r client.Runner) bool { return r.Name == a.Runner })
	if i < 0 {
		n.faultf("there is no runner %s: run `reins runners add %[1]s`", a.Runner)
	} else if r := e.Runners.Runners[i]; r.State != "connected" {
		n.warnf("runner %s is %s, so its runs wait: run `reins runners connect` there", r.Name, r.State)
	} else if !slices.Contains(r.Offers, a.ID) {
		n.faultf("runner %s does not offer it: add it to that machine's config", r.Name)
	}
	n.okf("on runner %s", a.Runner)
}

func (e Surroundings) checkLocal(ctx context.Context, a run.Agent, n *Recorder) {
	dir := string(e.Roots.Of(a))
	if nearest, err := nearestWritable(dir); err != nil {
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
	if a.Capabilities.NeedsModel && len(e.Models.List()) > 0 {
		_, err := e.Models.Find(a.Model)
		n.faultIf(err)
	}
	if len(a.Command) > 0 {
		_, err := sandbox.Command{Argv: a.Command, Env: a.Env}.Find(dir)
		n.faultIf(cmp.Or(err, e.Roots.Shell(a).Profile.Check()))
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
	return Check{Name: "check " + name, Run: func(_ context.Context, n *Recorder) {
		path, err := exec.LookPath(argv[0])
		if err != nil {
			n.faultf("%v: install it, make it executable, or correct checks.%s", err, name)
		}
		n.okf("%s", path)
	}}
}
