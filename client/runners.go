package client

import (
	"context"
	"net/http"
	"time"
)

// Runner is a machine that hosts agents.
type Runner struct {
	Name string `json:"name"`
	// State is invited, connected or away.
	State string `json:"state"`
	// Agents are those that the gateway has placed on it, and Offers those that its
	// own config has. An agent must be in both.
	Agents    []string  `json:"agents,omitempty"`
	Offers    []string  `json:"offers,omitempty"`
	Share     string    `json:"share,omitempty"`
	Version   string    `json:"version,omitempty"`
	Platform  string    `json:"platform,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	SeenAt    time.Time `json:"seen_at,omitzero"`
	// JoinBy is when the token of an invited runner expires.
	JoinBy time.Time `json:"join_by,omitzero"`
}

// RunnerList has every runner, by name.
type RunnerList struct {
	Runners []Runner `json:"runners"`
}

// RunnerRequest asks for a runner.
type RunnerRequest struct {
	Name string `json:"name"`
}

// Invitation has the token with which a runner joins, once and within a day.
type Invitation struct {
	Name  string `json:"name"`
	Token string `json:"token"`
}

// Runners lists runners.
func (c *Client) Runners(ctx context.Context) (RunnerList, error) {
	return get[RunnerList](ctx, c, "/api/runners")
}

// AddRunner adds a runner, or makes a new token for one that has not joined.
func (c *Client) AddRunner(ctx context.Context, r RunnerRequest) (Invitation, error) {
	return send[Invitation](ctx, c, http.MethodPost, "/api/runners", r)
}

// RemoveRunner cuts a runner off, and fails its runs.
func (c *Client) RemoveRunner(ctx context.Context, name string) error {
	return c.remove(ctx, "/api/runners/"+escape(name))
}
