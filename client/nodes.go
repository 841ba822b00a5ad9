package client

import (
	"context"
	"time"
)

// Node is one of the gateways that share a database.
type Node struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// Leads is set for the leader, which handles channels, schedules, runners and pull workers.
	Leads bool `json:"leads"`
	// Answered is set for the node that served this request.
	Answered bool      `json:"answered"`
	JoinedAt time.Time `json:"joined_at,omitzero"`
}

// NodeList lists a cluster's nodes, oldest first.
type NodeList struct {
	Nodes []Node `json:"nodes"`
}

// Nodes lists the nodes. On SQLite there is one.
func (c *Client) Nodes(ctx context.Context) (NodeList, error) {
	return get[NodeList](ctx, c, "/api/nodes")
}
