package tool

import (
	"context"

	"reins/internal/core/run"
)

// Toolset is what one feature adds to a run of the built-in agent.
type Toolset struct {
	// Instructions join the system prompt. They should seldom change, so that it stays cached.
	Instructions string
	// Tools are left out of a run whose sender may use none.
	Tools []Tool
}

// ToolsetFunc makes a run's Kit. Its error ends the run.
type ToolsetFunc func(context.Context, run.Task) (Toolset, error)

// Call is what a Plan's Do may want to know of the call that it serves.
type Call struct {
	// Key names the call among those of all runs, and is the same after a crash.
	Key string
	// Parallel counts the calls that are being made side by side, this one included.
	Parallel int
	// Spent is for Do to set, to what other runs used on this run's budget.
	Spent run.Usage
}

type callKey struct{}

// NewContext returns the context in which a call is made.
func (c *Call) NewContext(ctx context.Context) context.Context {
	return context.WithValue(ctx, callKey{}, c)
}

// CallFromContext returns the call that Do was given ctx for.
func CallFromContext(ctx context.Context) *Call { return ctx.Value(callKey{}).(*Call) }
