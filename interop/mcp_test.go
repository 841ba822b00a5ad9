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

func TestMCPServerEverything(t *testing.T) {
	installed(t, peer.OpenClaw) // for its Node
	dir, err := filepath.Abs(os.Getenv(peer.Variable))
	expect.OK(t, err)
	program, path := dir+"/mcp/node_modules/.bin/mcp-server-everything", "PATH="+dir+"/node24/bin:/usr/bin:/bin"

	const port = "18931" // the network is the tests' own
	serve := func() (stop func()) {
		server := exec.CommandContext(bounded(t), program, "streamableHttp")
		server.Env = []string{path, "HOME=" + t.TempDir(), "PORT=" + port}
		expect.OK(t, server.Start())
		reinstest.Until(t, "the server listens", func() bool {
			conn, err := net.Dial("tcp", "127.0.0.1:"+port)
			return err == nil && conn.Close() == nil
		})
		return func() { _, _ = server.Process.Kill(), server.Wait() }
	}
	stop := serve()
	defer func() { stop() }()

	model := modeltest.New(t, func(r modeltest.Request) modeltest.Turn {
		if name, input, _ := strings.Cut(r.Last().Text(), " "); r.Last().Role == "user" {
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
			`get-tiny-image {}`:                                         "[image, image/png, ",
			`get-resource-links {}`:                                     "[resource demo://",
			`get-resource-reference {"resourceType":"Blob"}`:            "base64 blob",
			`get-structured-content {"location":"Chicago"}`:             `"temperature":`,
			`trigger-long-running-operation {"duration":0.2,"steps":2}`: "completed",
		} {
			expect.Contains(t, call(server+message), want)
		}
	}
	stop()
	stop = serve() // which knows no session
	expect.Equal(t, "after the server's restart", call(`http__echo {"message":"again"}`), "Echo: again")
}
