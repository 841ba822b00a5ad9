// Package mcp gives the built-in agent the tools of MCP servers.
package mcp

// Pool holds the connections to every agent's servers.
type Pool struct{}

// Close ends them.
func (p *Pool) Close() {}
