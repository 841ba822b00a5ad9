package interop

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"reins/client"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
	"reins/interop/peer"
)

// mcpPeer returns the path of an installed MCP program and the PATH variable that it needs, or skips the test.
func mcpPeer(t *testing.T, name string) (program, path string) {
	installed(t, peer.OpenClaw) // for its Node
	dir := expect.Must(filepath.Abs(os.Getenv(peer.Variable)))
	return dir + "/mcp/node_modules/.bin/" + name, "PATH=" + dir + "/node24/bin:/usr/bin:/bin"
}

func TestMCPServerEverything(t *testing.T) {
	program, path := mcpPeer(t, "mcp-server-everything")

	const port = "18931" // always free, since the tests have their own network namespace
	serve := func() (stop func()) {
		server := exec.CommandContext(bounded(t), program, "streamableHttp")
		server.Env = []string{path, "HOME=" + t.TempDir(), "PORT=" + port}
		expect.OK(t, server.Start())
		reinstest.Until(t, "the server listens", func() bool {
			conn, err := net.Dial("tcp", "127.0.0.1:"+port)
			return err == nil && conn.Close() == nil
		})
		return func() {
			_ = server.Process.Kill()
			_ = server.Wait()
		}
	}
	stop := serve()
	defer func() { stop() }()

	model := modeltest.New(t, func(r modeltest.Request) modeltest.Turn {
		if strings.HasPrefix(r.Last().Text(), "[An image from") {
			return modeltest.Turn{Text: "saw " + r.Last().Blocks[1].File.MIME}
		} else if r.Last().Role == "user" {
			name, input, _ := strings.Cut(r.Last().Text(), " ")
			return modeltest.Turn{Calls: []modeltest.Call{{Name: name, Input: input}}}
		}
		return modeltest.Turn{Text: r.Last().Blocks[0].Text}
	})
	g := reinstest.New(t, reinstest.ModelConfig("anthropic", model.URL)+fmt.Sprintf(`agents:
  main:
    model: test
    policy: {rules: [{action: CALL_TOOL, effect: allow}]}
    mcp:
      stdio: {command: [%q]}
      http: {url: "http://127.0.0.1:%s/mcp"}
`, program, port))
	g.Env = append(g.Env, path)
	g.Start()
	call := func(message string) string {
		r := g.Run(client.RunRequest{Message: message})
		_, events := g.HTTP("GET", "/api/runs/"+r.ID+"/events", "")
		expect.Lacks(t, events, "MCP server")
		return r.Output
	}
	for _, server := range []string{"stdio__", "http__"} {
		for message, want := range map[string]string{
			`echo {"message":"héllo"}`:                                  "Echo: héllo",
			`get-sum {"a":2,"b":40}`:                                    "42",
			`get-sum {"a":"two"}`:                                       "Error: ",
			`simulate-research-query {"topic":"x"}`:                     "requires task",
			`get-tiny-image {}`:                                         "saw image/png",
			`get-resource-links {}`:                                     "[resource demo://",
			`get-resource-reference {"resourceType":"Blob"}`:            "base64 blob",
			`get-structured-content {"location":"Chicago"}`:             `"temperature":`,
			`trigger-long-running-operation {"duration":0.2,"steps":2}`: "completed",
		} {
			expect.Contains(t, call(server+message), want)
		}
	}
	stop()
	stop = serve() // the new process does not know the session
	expect.Equal(t, "after the server's restart", call(`http__echo {"message":"again"}`), "Echo: again")
}
