package run

// MCPServer is a server whose tools an agent may call: a program that is started
// with Command, or a streamable HTTP endpoint at URL.
type MCPServer struct {
	Command []string `json:"command,omitempty"`
	// Env is all that the program is given: it gets none of the agent's.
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
