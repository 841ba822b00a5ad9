package run

// MCPServer is a server whose tools an agent may call.
type MCPServer struct{}
