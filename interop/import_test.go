package interop

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"reins/client"
	"reins/internal/core/run"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
	"reins/interop/peer"
)

const pixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="

// A peer's gateway has a conversation and is killed. Reins imports its state, and continues the
// conversation.
func TestImport(t *testing.T) {
	for product, protocol := range map[peer.Product]int{peer.Clawdbot: 3, peer.OpenClaw: 4} {
		t.Run(string(product), func(t *testing.T) {
			p := installed(t, product)
			home := p.Command(t.Context()).Dir
			// The reply is long enough for OpenClaw to store it compressed.
			note := rand.Text()
			reply := rand.Text() + strings.Repeat(" and so on", 1000)
			model := modeltest.New(t, func(r modeltest.Request) modeltest.Turn {
				for _, m := range r.Messages {
					if m.Role == run.RoleTool {
						return modeltest.Turn{Text: reply}
					}
				}
				return modeltest.Turn{Calls: []modeltest.Call{{Name: "read", Input: `{"path":"note.txt"}`}}}
			})
			g := reinstest.New(t, "")
			address, _ := url.Parse(g.URL)
			port, _ := strconv.Atoi(address.Port())
			expect.OK(t, os.Remove(g.ConfigFile))
			expect.OK(t, os.Mkdir(filepath.Join(home, "workspace"), 0o700))
			expect.OK(t, os.WriteFile(filepath.Join(home, "workspace", "note.txt"), []byte(note), 0o600))
			expect.OK(t, p.ConfigureServer(peer.Gateway{Port: port, Token: g.Token, ModelURL: model.URL + "/v1", ConcurrentRuns: 1}))
			state := filepath.Join(home, "."+string(product))
			file := filepath.Join(state, string(product)+".json")
			config, err := os.ReadFile(file)
			expect.OK(t, err, os.WriteFile(file, bytes.Replace(config, []byte(`["text"]`), []byte(`["text","image"]`), 1), 0o600))

			old := p.Command(bounded(t), "gateway")
			old.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			old.Cancel = func() error { return syscall.Kill(-old.Process.Pid, syscall.SIGKILL) }
			expect.OK(t, old.Start())
			output(t, p.Script(bounded(t), conversationScript, "ws://"+address.Host, g.Token, fmt.Sprint(protocol), pixel))
			expect.OK(t, old.Cancel())
			_ = old.Wait()

			before := digests(t, state)
			stdout, stderr, exit := g.CLI("import", state)
			t.Log(stdout)
			if exit != 0 {
				t.Fatal(stderr)
			}
			expect.Equal(t, "the source is unchanged", maps.Equal(digests(t, state), before), true)

			r := g.Start().Run(client.RunRequest{Message: "and now?", SessionKey: "main"})
			expect.Equal(t, "the next turn", r.State, client.Succeeded)
			requests := model.Requests()
			expect.Contains(t, requests[len(requests)-1].Body, readNote, "note.txt", note, reply, "look at this", pixel, "and now?")
			_, schedules := g.HTTP("GET", "/api/cron", "")
			expect.Contains(t, schedules, "brief me")
			expect.Equal(t, "the schedules", strings.Count(schedules, `"message"`), 1)
		})
	}
}

const conversationScript = `
const [url, token, protocol, pixel] = process.argv.slice(1);
const waiting = new Map();
let socket;
const call = (method, params) => new Promise((resolve, reject) => {
  const id = crypto.randomUUID();
  waiting.set(id, frame => frame.ok ? resolve() : reject(new Error(JSON.stringify(frame))));
  socket.send(JSON.stringify({ type: "req", id, method, params }));
});
for (;;) {
  try {
    socket = new WebSocket(url);
    await new Promise((resolve, reject) => { socket.onmessage = resolve; socket.onerror = socket.onclose = reject; });
    socket.onmessage = ({ data }) => {
      const frame = JSON.parse(data);
      if (frame.payload?.status !== "accepted") waiting.get(frame.id)?.(frame);
    };
    await call("connect", {
      minProtocol: +protocol, maxProtocol: +protocol, role: "operator", scopes: ["operator.admin"], auth: { token },
      client: { id: "cli", version: "1", platform: "linux", mode: "cli" },
    });
    break;
  } catch {
    await new Promise(resolve => setTimeout(resolve, 500)); // it is still starting
  }
}
await call("cron.add", {
  name: "leap day", schedule: { kind: "cron", expr: "0 7 29 2 *" }, sessionTarget: "isolated", wakeMode: "now",
  payload: { kind: "agentTurn", message: "brief me" },
});
const say = (message, attachments) => call("agent", { message, attachments, sessionKey: "agent:main:main", idempotencyKey: message });
await say("` + readNote + `");
await say("look at this", [{ type: "image", mimeType: "image/png", fileName: "a.png", content: pixel }]);
process.exit(0);
`

func digests(t *testing.T, dir string) map[string][sha256.Size]byte {
	all := map[string][sha256.Size]byte{}
	expect.OK(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		data, _ := os.ReadFile(path)
		all[path] = sha256.Sum256(data)
		return err
	}))
	return all
}
