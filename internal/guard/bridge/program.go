package bridge

import (
	"context"
	"maps"
	"path"
	"slices"

	"reins/internal/core/run"
	"reins/internal/host/supervisor"
)

// CheckModels refuses a model or a model_map that names what is not configured.
// A program that needs no model may do without one.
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

// Launch points a program that knows nothing of Reins at the bridge, by the
// variables that the two providers' own libraries read.
func (b *Bridge) Launch(a run.Agent, key string) (supervisor.Launch, error) {
	address, err := b.Addr()
	if err != nil {
		return supervisor.Launch{}, run.Errorf(run.CodeAgentUnavailable, "%v", err)
	}
	base := "http://" + address.String()
	alias := a.Model
	if m, err := b.Models.Find(a.Model); err == nil {
		alias = m.Alias
	}
	return supervisor.Launch{
		Connect: []int{address.Port}, Fill: map[string]string{"bridge": base, "model": alias, "key": key},
		Env: map[string]string{"ANTHROPIC_BASE_URL": base, "ANTHROPIC_API_KEY": key, "OPENAI_BASE_URL": base + "/v1", "OPENAI_API_KEY": key},
	}, nil
}

// Lend opens the bridge's models to a program that Launch has pointed at it. Such
// a program may ask for a model by any name, and may try again for ever when it is
// refused, so the guard's refusal ends the context that is returned.
func (b *Bridge) Lend(ctx context.Context, task run.Task, key string) (context.Context, *Lease) {
	ctx, stop := context.WithCancelCause(ctx)
	return ctx, b.Open(ctx, task, Access{ModelKey: key, stranger: true, refused: stop})
}
