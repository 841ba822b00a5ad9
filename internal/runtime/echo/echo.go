// Package echo is a diagnostic runtime that replies with the message it was given. It tests
// ingress, the ledger and delivery without a model.
package echo

import (
	"context"

	"reins/internal/core/run"
)

// Runtime implements run.Runtime.
type Runtime struct{}

// Capabilities implements run.Runtime.
func (Runtime) Capabilities() run.Capabilities { return run.Capabilities{Diagnostic: true} }

// Check accepts any agent.
func (Runtime) Check(run.Agent) error { return nil }

// Run answers "Echo: " and the message.
func (Runtime) Run(_ context.Context, task run.Task) (run.Result, error) {
	if task.Run.Options.Compact != nil {
		return run.Result{}, nil
	}
	return run.Result{Output: "Echo: " + task.Run.Message}, nil
}
