package bridge

import (
	"context"
	"maps"
	"path"
	"slices"

	"reins/internal/core/run"
	"reins/internal/host/supervisor"
)

// CheckModels returns an error if the agent's model or model_map names a model that is not
// configured. The model may be empty, for a program that needs none.
func (b *Bridge) CheckModels(a run.Agent) error {
	if _, err := b.Models.Find(a.Model); err != nil && a.Model != "" {
		return run.BadField("model", "%v", err)
	}
	for _, pattern := range slices.Sorted(maps.Keys(a.ModelMap)) {
		if _, err := path.Match(pattern, ""); err != nil {
			return run.BadField("model_map."+pattern, "is not a pattern: write one like claude-haiku-*")
		} else if _, err := b.Models.Find(a.ModelMap[pattern]); err != nil {
			return run.BadField("model_map."+pattern, "%v", err)
		}
	}
	return nil
}

// offSwitches are the variables that keep programs from calling their makers for telemetry and updates.
// The proxy would put each such call to a person, who did not ask for it.
var offSwitches = []string{
	"DO_NOT_TRACK", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "OPENCODE_DISABLE_AUTOUPDATE", "OPENCODE_DISABLE_MODELS_FETCH", "PI_OFFLINE",
}

// LaunchSettings returns the settings that point a generic program at the bridge, through the environment
// variables that the Anthropic and OpenAI SDKs read.
func (b *Bridge) LaunchSettings(a run.Agent, key string) (supervisor.Launch, error) {
	address, err := b.Addr()
	if err != nil {
		return supervisor.Launch{}, run.Errorf(run.CodeAgentUnavailable, "%v", err)
	}
	base := "http://" + address.String()
	alias := a.Model
	if m, err := b.Models.Find(a.Model); err == nil {
		alias = m.Alias
	}
	env := map[string]string{"ANTHROPIC_BASE_URL": base, "ANTHROPIC_API_KEY": key, "OPENAI_BASE_URL": base + "/v1", "OPENAI_API_KEY": key}
	for _, name := range offSwitches {
		env[name] = "1"
	}
	return supervisor.Launch{Connect: []int{address.Port}, Placeholders: map[string]string{"bridge": base, "model": alias, "key": key}, Env: env}, nil
}

// OpenForProgram opens a lease on the model routes for a program started with LaunchSettings. Such a
// program may retry a refused call forever, so a refusal by the guard cancels the returned context.
func (b *Bridge) OpenForProgram(ctx context.Context, task run.Task, key string) (context.Context, *Lease) {
	ctx, stop := context.WithCancelCause(ctx)
	return ctx, b.Open(ctx, task, Access{ModelKey: key, generic: true, onRefusal: stop})
}
