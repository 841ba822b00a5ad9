package run

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

const (
	// MCPSeparator stands between a server's name and its tool's, in the name that models and policy see.
	MCPSeparator = "__"

	maxMCPServers   = 32
	maxMCPNameBytes = 32
	letters         = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

// MCPServer is a server whose tools an agent may call: a program that is started
// with Command, or a streamable HTTP endpoint at URL.
type MCPServer struct {
	Command []string `json:"command,omitempty"`
	// Env is the program's whole environment: it inherits none of the agent's.
	Env map[string]string `json:"env,omitempty"`
	// Sandbox, if nil, is the agent's with the network open.
	Sandbox *Sandbox `json:"sandbox,omitempty"`

	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`

	// Tools, if set, lists the only tools to offer, by the server's names. * stands for any text.
	Tools []string `json:"tools,omitempty"`
	// StartTimeout is how long a run waits for the list of tools, and Timeout for a call.
	StartTimeout Duration `json:"start_timeout,omitempty"`
	Timeout      Duration `json:"timeout,omitempty"`
}

// CheckMCP returns a FieldError for the first bad MCP server.
func (a Agent) CheckMCP() error {
	if len(a.MCP) > maxMCPServers {
		return BadField("mcp", "has more than %d servers", maxMCPServers)
	}
	for _, name := range slices.Sorted(maps.Keys(a.MCP)) {
		key, s := "mcp."+Clip(name, 80), a.MCP[name]
		// These rules keep two servers from giving a tool the same full name.
		if name == "" || len(name) > maxMCPNameBytes || strings.Trim(name, letters+"0123456789-_") != "" || strings.Contains(name+"_", MCPSeparator) {
			return BadField(key, "a server's name is up to %d letters, digits, - and _, with no __ in it and no _ at its end", maxMCPNameBytes)
		}
		if (s.Command == nil) == (s.URL == "") {
			return BadField(key, "needs either command or url")
		}
		if err := s.check(); err != nil {
			return PrefixField(key, err)
		}
	}
	return nil
}

func (s MCPServer) check() error {
	u, err := url.Parse(s.URL)
	switch {
	case s.Tools != nil && (len(s.Tools) == 0 || slices.Contains(s.Tools, "")):
		return BadField("tools", "must name the tools to offer: leave it out for all of them")
	case s.URL == "" && (len(s.Command) == 0 || strings.TrimSpace(s.Command[0]) == ""):
		return BadField("command", "must be a program and its arguments, like [npx, -y, some-server]")
	case s.URL == "" && s.Headers != nil:
		return BadField("headers", "is for a server with a url: a program takes env")
	case s.URL == "":
		return nil
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return BadField("url", "must be an http:// or https:// URL")
	case s.Env != nil:
		return BadField("env", "is for a server with a command: one with a url takes headers")
	case s.Sandbox != nil:
		return BadField("sandbox", "is for a server with a command")
	}
	for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
		if name == "" || strings.Trim(name, letters+"0123456789-_.") != "" {
			return BadField("headers", `a header's name is letters, digits and -: write it like Authorization: "Bearer ${TOKEN}"`)
		}
		if strings.ContainsFunc(strings.TrimSpace(s.Headers[name]), unicode.IsControl) {
			return BadField("headers."+name, "must be one line")
		}
	}
	return nil
}
