package run

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestCheckMCP(t *testing.T) {
	t.Parallel()
	for servers, want := range map[string]string{
		`{"a_b-1":{"command":["x"],"sandbox":"off"},"B":{"url":"https://h/mcp","headers":{"X-Key":"k\n"}}}`: "<nil>",

		`{"a__b":{"command":["x"]}}`:                      "mcp.a__b: a server's name",
		`{"a_":{"command":["x"]}}`:                        "mcp.a_: a server's name",
		`{"a.b":{"command":["x"]}}`:                       "mcp.a.b: a server's name",
		`{"a":{}}`:                                        "mcp.a: needs either",
		`{"a":{"command":["x"],"url":"http://h"}}`:        "mcp.a: needs either",
		`{"a":{"command":[]}}`:                            "mcp.a.command: must be",
		`{"a":{"command":["x"],"tools":[]}}`:              "mcp.a.tools: must name",
		`{"a":{"command":["x"],"headers":{}}}`:            "mcp.a.headers: is for",
		`{"a":{"url":"h/mcp"}}`:                           "mcp.a.url: must be",
		`{"a":{"url":"http://h","env":{}}}`:               "mcp.a.env: is for",
		`{"a":{"url":"http://h","sandbox":"off"}}`:        "mcp.a.sandbox: is for",
		`{"a":{"url":"http://h","headers":{"A b":"c"}}}`:  "mcp.a.headers: a header's name",
		`{"a":{"url":"http://h","headers":{"A":"b\nc"}}}`: "mcp.a.headers.A: must be one line",
	} {
		var a Agent
		if err := json.Unmarshal([]byte(servers), &a.MCP); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(a.CheckMCP()); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %q, want %q", servers, got, want)
		}
	}
}
