package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"reins/client"
	"reins/internal/core/store"
	"reins/internal/core/store/storetest"
	"reins/internal/testkit/expect"
)

func TestAcknowledgedRunsSurviveSIGKILL(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db store.Options) {
		g := newFixture(t, fmt.Sprintf("database: %q", db.URL))
		g.Start()
		done := g.Run(client.RunRequest{Message: "done", SessionKey: "s"})
		running := g.submitHeld("s")
		queued := g.submit("by REST", "s")
		want(t, g.Dial("").Call("agent", turnParams("k", "s", "by RPC")), "payload.status", "accepted")
		g.Kill()
		g.release()
		g.Start()

		c := g.Dial("")
		want(t, c.Final(c.Send("agent", turnParams("k", "s", "by RPC"))), "payload.result.payloads.0.text", "re: by RPC")
		want(t, g.api(200, "GET", "/api/runs?state=succeeded", ""), "runs.#.id", fmt.Sprintf(`["k",%q,%q,%q]`, queued.ID, running.ID, done.ID))
		want(t, g.api(200, "GET", "/api/sessions/s/messages", ""), "messages.#.blocks.0.text",
			`["re: by RPC","by RPC","re: by REST","by REST","first second","hold","re: done","done"]`)
		expect.Equal(t, "model calls, of which one was cut short", len(g.model.Requests()), 5)
		g.Stop()
	})
}

func TestOddTextCausesNoDatabaseError(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db store.Options) {
		g := newFixture(t, fmt.Sprintf("database: %q", db.URL))
		g.Start()
		expect.Equal(t, "output", g.Run(client.RunRequest{Agent: "echo", Message: "a\x00b"}).Output, "Echo: a\x00b")
		for _, request := range []string{
			"GET /api/runs/%00", "GET /api/runs/%ff/events", "POST /api/runs/%00/cancel", "GET /api/runs?agent=%00", "GET /api/sessions?search=%ff",
			"GET /api/sessions?agent=%00", "DELETE /api/tokens/%00",
		} {
			method, path, _ := strings.Cut(request, " ")
			if status, body := g.HTTP(method, path, ""); status >= 500 {
				t.Errorf("%s: %d %s", request, status, body)
			}
		}
		c := g.Dial("")
		want(t, c.Call("agent", `{"message":"x","idempotencyKey":"\u0000"}`), "error.code", "INVALID_REQUEST")
		want(t, c.Call("sessions.list", `{"label":"\u0000"}`), "error.retryable", "")
	})
}

func TestOneProcessHasTheDataFolder(t *testing.T) {
	g := start(t, "")
	writeFile(t, g.Dir+"/sessions.json", "{}")
	for _, args := range [][]string{{"serve", "--listen", "127.0.0.1:0"}, {"import", "sessions.json"}} {
		expect.Contains(t, g.runFails(1, args...), g.DataDir, "in use by another Reins process")
	}
	expect.Contains(t, g.runFails(1, "serve", "--data-dir", "other"), "--listen")
	expect.Equal(t, "the first still serves", g.runOK("run", "hi"), "re: hi\n")
}

func TestFullDiskRefusesRunsAndLosesNone(t *testing.T) {
	t.Parallel()
	g := newFixture(t, "")
	expect.OK(t, os.Mkdir(g.DataDir, 0o700))
	// Only the gateway sees the mount, which disappears when the gateway exits.
	const mount = `mount -t tmpfs -o size=4m tmpfs "$0"`
	if out, err := exec.Command("unshare", "-rm", "sh", "-c", mount, g.DataDir).CombinedOutput(); err != nil {
		t.Skipf("no private mount namespace for a small disk: %v %s", err, out)
	}
	serve := g.Command("serve")
	const fillAndServe = mount + ` && head -c 3000000 /dev/zero >"$0/ballast" && exec "$1" serve`
	cmd := exec.CommandContext(t.Context(), "unshare", "-rm", "sh", "-c", fillAndServe, g.DataDir, serve.Path)
	cmd.Dir = serve.Dir
	cmd.Env = serve.Env
	g.StartCommand(cmd)

	accepted := []string{g.submitHeld("").ID}
	for {
		status, body := g.HTTP("POST", "/api/runs", `{"agent":"echo","message":"`+strings.Repeat(rand.Text(), 500)+`"}`)
		if status != 202 {
			expect.Equal(t, "status", status, 503)
			want(t, gjson.Parse(body), "error.code", "storage", "error.message", "~disk is full")
			break
		}
		accepted = append(accepted, gjson.Get(body, "id").Str)
	}
	g.release()
	want(t, g.api(200, "GET", "/api/runs?limit=500", ""), "runs.#", len(accepted))

	expect.OK(t, os.Remove(fmt.Sprintf("/proc/%d/root%s/ballast", g.Process().Pid, g.DataDir)))
	for _, id := range accepted {
		want(t, g.waitForRun(id), "state", "succeeded")
	}
	expect.Equal(t, "a new run", g.Run(client.RunRequest{Message: "hi"}).Output, "re: hi")
	g.Stop()
}
