package registry

import (
	"cmp"
	"maps"
	"slices"

	"reins/internal/core/run"
	"reins/internal/core/session"
)

// Remote is the name of the runtime that stands in for that of an agent on a runner.
const Remote run.RuntimeName = "remote"

// Check refuses an agent's settings with a run.FieldError. The config file's
// agents and the API's go through it alike.
func Check(a run.Agent, runtimes Runtimes) error {
	if err := session.CheckAgentID(a.ID); err != nil {
		return run.BadField("id", "%v", err)
	}
	if err := run.CheckName("it", a.Name, 256); err != nil {
		return run.BadField("name", "%v", err)
	}
	switch {
	case len(a.Instructions) > maxInstructions:
		return run.BadField("instructions", "over the limit of %d KiB", maxInstructions>>10)
	case a.Node != "" && (a.Runner != "" || a.Runtime == run.RuntimeLocal):
		return run.BadField("node", "is not for an agent on a runner, or a pull agent, whose runs are the leader's")
	case a.ConcurrentRuns < 0:
		return run.BadField("concurrent_runs", "cannot be negative")
	}
	// A setting that would be ignored is more likely a runtime that was forgotten.
	for field, set := range map[string]bool{"command": a.Command != nil, "model_map": a.ModelMap != nil, "start_timeout": a.StartTimeout != 0, "cancel_grace": a.CancelGrace != 0} {
		if set && !a.Supervised() {
			return run.BadField(field, "is for an agent with runtime: job, acp or command")
		}
	}
	for field, set := range map[string]bool{"url": a.URL != "", "token": a.Token != "", "repo": a.Repo != ""} {
		if set && a.Runtime != run.RuntimeJob {
			return run.BadField(field, "is for an agent with runtime: job")
		}
	}
	for field, set := range map[string]bool{"mcp": a.MCP != nil, "skills": a.Skills != nil} {
		if set && cmp.Or(a.Runtime, run.RuntimeBuiltin) != run.RuntimeBuiltin {
			return run.BadField(field, "is for an agent with runtime: builtin")
		}
	}
	if a.WebhookURL != "" && !a.Hosted() {
		return run.BadField("webhook_url", "is for an agent with runtime: webhook")
	}
	runtime, err := runtimeOf(a, runtimes)
	err = cmp.Or(err, a.CheckTimes(), a.CheckMCP())
	if err != nil {
		return err
	}
	return runtime.Check(a)
}

func runtimeOf(a run.Agent, runtimes Runtimes) (run.Runtime, error) {
	runtime, ok := runtimes[cmp.Or(a.Runtime, run.RuntimeBuiltin)]
	if !ok || a.Runtime == Remote {
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(runtimes)), func(name run.RuntimeName) bool { return name == Remote })
		return nil, run.BadField("runtime", "%.40q is not a runtime: use %s", a.Runtime, run.Choices(names))
	}
	if remote, ok := runtimes[Remote]; ok && a.Runner != "" {
		return remote, nil
	}
	return runtime, nil
}
