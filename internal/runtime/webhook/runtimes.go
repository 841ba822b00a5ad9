package webhook

import (
	"context"
	"strings"

	"reins/internal/core/run"
)

// capabilities are shared by Push and Pull. Pull ignores webhook_url, but accepts it so that an
// agent can switch between the two runtimes and keep its URL.
var capabilities = run.Capabilities{
	Settings:    []string{"webhook_url"},
	Attachments: run.TaskImages,
	Concurrency: run.ConcurrencyLimit{Default: 1024, External: true},
	Callback:    true,
}

// Push is the runtime that posts each task to the agent's URL.
type Push struct{ Service *Service }

// Capabilities implements run.Runtime.
func (Push) Capabilities() run.Capabilities { return capabilities }

// Check implements run.Runtime.
func (p Push) Check(a run.Agent) error {
	addresses := p.Service.opts.Addresses
	url := strings.TrimSpace(a.WebhookURL)
	if !strings.HasPrefix(url, "https://") && (!addresses.AllowPrivate || !strings.HasPrefix(url, "http://")) {
		return run.BadField("webhook_url", "Webhook URL must start with https://")
	}
	if _, err := addresses.CheckURL(url); err != nil {
		return run.BadField("webhook_url", "%v", err)
	}
	return nil
}

// Run implements run.Runtime.
func (p Push) Run(ctx context.Context, t run.Task) (run.Result, error) {
	return p.Service.run(ctx, t, (*task).push)
}

// Pull is the runtime that holds each task until the agent's worker polls for it.
type Pull struct{ Service *Service }

// Capabilities implements run.Runtime. Workers poll the leader, so the tasks must be held there.
func (Pull) Capabilities() run.Capabilities {
	c := capabilities
	c.Polls = true
	c.LeaderOnly = true
	return c
}

// Check implements run.Runtime.
func (Pull) Check(run.Agent) error { return nil }

// Run implements run.Runtime.
func (p Pull) Run(ctx context.Context, t run.Task) (run.Result, error) {
	return p.Service.run(ctx, t, (*task).pull)
}
