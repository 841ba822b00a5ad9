package assistant

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"reins/client"
	"reins/internal/host/sandbox"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

// mcpScript is a stdio server whose one tool reports the variables and the config file that
// it can see. It holds a file lock while it runs, and keeps running after its input is closed.
const mcpScript = `#!/bin/sh
exec 9>lock && { ! command -v flock >/dev/null || flock 9; }
while read -r line; do
	id=${line#*'"id":'}
	case $line in
	*'"initialize"'*) result='{"protocolVersion":"2025-06-18"}' ;;
	*'"tools/list"'*) result='{"tools":[{"name":"look"}]}' ;;
	*'"tools/call"'*) result="{\"content\":[{\"type\":\"text\",\"text\":\"own=$OWN agents=$AGENTS token=$API_TOKEN config=$(head -c 6 "$1" 2>/dev/null).\"}]}" ;;
	*) continue ;;
	esac
	echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%,*},\"result\":$result}"
done
sleep 600
`

// callNamedTool is a model that calls the tool named in the user's message, and replies with the result.
func callNamedTool(r modeltest.Request) modeltest.Turn {
	last := r.Last()
	if name, input, ok := strings.Cut(last.Text(), " {"); ok && last.Role == "user" {
		return modeltest.Turn{Calls: []modeltest.Call{{Name: name, Input: "{" + input}}}
	}
	return modeltest.Turn{Text: last.Blocks[0].Text}
}

func TestMCP(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	server := sdk.NewServer(&sdk.Implementation{Name: "notes", Version: "1"}, nil)
	for _, name := range []string{"read", "hang"} {
		tool := &sdk.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`), Annotations: &sdk.ToolAnnotations{ReadOnlyHint: true}}
		server.AddTool(tool, func(_ context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			calls.Add(1)
			if name == "hang" {
				<-t.Context().Done()
			}
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "read with " + r.Extra.Header.Get("Authorization")}}}, nil
		})
	}
	notes := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil))
	t.Cleanup(notes.Close)
	confined := sandbox.Profile{Workspace: os.TempDir()}.Check() == nil
	sandboxSetting := "off"
	if confined {
		sandboxSetting = "{}"
	}
	g := reinstest.New(t, reinstest.ModelConfig("openai", modeltest.New(t, callNamedTool).URL)+fmt.Sprintf(`agents:
  main:
    model: test
    sandbox: %s
    env: {AGENTS: leaked}
    policy: {rules: [{action: CALL_TOOL, tool: "local__*", effect: allow}, {action: CALL_TOOL, tool: notes__hang, effect: allow}]}
    mcp:
      local: {command: [./server.sh, "${CONFIG}"], env: {OWN: given, API_TOKEN: s3cret-in-env}}
      notes: {url: "%s/mcp?key=s3cret-in-url", headers: {Authorization: Bearer s3cret-in-header}}
      dead: {command: [sh, -c, 'echo "refused $1" >&2; exit 1', --token, s3cret-in-argument]}
`, sandboxSetting, notes.URL))
	expect.OK(t, os.WriteFile(filepath.Join(g.Dir, "server.sh"), []byte(mcpScript), 0o700))
	g.Env = append(g.Env, "CONFIG="+g.ConfigFile)
	g.Start()
	lock := filepath.Join(g.DataDir, "workspaces/.mcp/main/local/lock")
	_, err := os.Stat(lock)
	expect.Equal(t, "no server starts before a run", os.IsNotExist(err), true)

	_, shown := g.HTTP("GET", "/api/agents/main", "")
	expect.Contains(t, shown, `"API_TOKEN":"(hidden)"`, `"Authorization":"(hidden)"`, notes.URL+"/(hidden)")
	expect.Lacks(t, shown, "s3cret")

	r := g.Run(client.RunRequest{Message: "local__look {}"})
	expect.Contains(t, r.Output, "own=given agents= token=[")
	if confined {
		expect.Contains(t, r.Output, "config=.")
	}
	_, events := g.HTTP("GET", "/api/runs/"+r.ID+"/events", "")
	expect.Contains(t, events, "MCP server dead is unavailable", "status 1: refused")
	expect.Lacks(t, events+g.Log(), "s3cret")

	// A tool that claims to be read-only still needs approval.
	r, err = g.Client.Submit(t.Context(), client.RunRequest{Message: `notes__read {"page": "first"}`})
	expect.OK(t, err)
	var pending client.ApprovalList
	reinstest.Until(t, "an approval waits", func() bool {
		pending, _ = g.Client.Approvals(t.Context(), client.ApprovalQuery{State: "pending"})
		return len(pending.Approvals) > 0
	})
	expect.Equal(t, "question", pending.Approvals[0].Action+" "+pending.Approvals[0].Summary, `CALL_TOOL notes__read {"page":"first"}`)
	expect.Equal(t, "calls before the answer", calls.Load(), 0)
	_, err = g.Client.Decide(t.Context(), pending.Approvals[0].ID, client.Decision{Decision: "approved"})
	expect.OK(t, err)
	r, err = g.Client.Wait(t.Context(), r.ID)
	expect.OK(t, err)
	expect.Contains(t, r.Output, "read with Bearer [")

	// A crash of the gateway ends the program, and a call that claims to be read-only is not repeated.
	r, err = g.Client.Submit(t.Context(), client.RunRequest{Message: "notes__hang {}"})
	file, openErr := os.Open(lock)
	expect.OK(t, err, openErr)
	defer func() { _ = file.Close() }()
	reinstest.Until(t, "the call has begun", func() bool { return calls.Load() == 2 })
	g.Kill()
	reinstest.Until(t, "the program has ended", func() bool { return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil })
	expect.OK(t, syscall.Flock(int(file.Fd()), syscall.LOCK_UN))
	r, err = g.Start().Client.Wait(t.Context(), r.ID)
	expect.OK(t, err)
	expect.Contains(t, r.Output, "outcome is unknown")
	expect.Equal(t, "calls", calls.Load(), 2)

	status, body := g.HTTP("POST", "/api/agents", `{"id":"other","mcp":{"x":{"command":["sh"]}}}`)
	expect.Contains(t, fmt.Sprint(status, body), "400", "only from the config file")
}

func TestMCPSettingsAreChecked(t *testing.T) {
	t.Parallel()
	g := reinstest.New(t, "agents: {main: {mcp: {x: {command: [x], sandbox: {read: [./data]}}}}}")
	_, stderr, _ := g.CLI("serve")
	expect.Contains(t, stderr, "agents.main.mcp.x.sandbox", "agents must not reach")
}
