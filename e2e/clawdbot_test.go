package e2e

import (
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

// These tests cover what Clawdbot's own tests expect of a gateway, on protocol 3 and with imported
// sessions.

// startImported imports a sessions.json with the given entries, by session key, and starts a
// gateway.
func startImported(t *testing.T, allowFrom string, entries map[string]string) *fixture {
	t.Parallel()
	g := newFixture(t, "channels: {whatsapp: {allow_from: ["+allowFrom+"]}}")
	var index []string
	for key, fields := range entries {
		index = append(index, fmt.Sprintf(`%q:{"sessionId":"id-%[1]s","updatedAt":1700000000000%s}`, key, fields))
	}
	writeFile(t, filepath.Join(g.Dir, "sessions.json"), "{"+strings.Join(index, ",")+"}")
	if _, stderr, exit := g.CLI("import", "sessions.json"); exit != 0 {
		t.Fatal(stderr)
	}
	g.Start()
	return g
}

func TestClawdbotRoutes(t *testing.T) {
	t.Parallel()
	const last = `"provider":"last","deliver":true`
	for _, c := range []struct{ name, allowFrom, lastChannel, lastTo, params, route string }{
		{"a stale target is still the plan", "+15550100009", "whatsapp", "+1555", last, "whatsapp +1555 implicit true"},
		{"no last route", "+1555", "", "", `"deliver":true`, "whatsapp +1555 implicit true"},
		{"whatsapp", "", "whatsapp", "+1555", last, "whatsapp +1555 implicit true"},
		{"telegram", "", "telegram", "123", last, "telegram 123 implicit true"},
		{"discord", "", "discord", "channel:discord-123", last, "discord channel:discord-123 implicit true"},
		{"slack", "", "slack", "channel:slack-123", last, "slack channel:slack-123 implicit true"},
		{"signal", "", "signal", "+15551234567", last, "signal +15551234567 implicit true"},
		{"msteams", "", "msteams", "conversation:teams-123", last, "msteams conversation:teams-123 implicit true"},
		{"imsg", "", "imessage", "chat_id:123", `"provider":"imsg","deliver":true`, "imessage chat_id:123 implicit true"},
		{"teams", "", "imessage", "chat_id:123", `"provider":"teams","to":"conversation:teams-abc"`, "msteams conversation:teams-abc explicit false"},
		{"webchat, delivering", "+1555", "webchat", "+1555", last, "whatsapp +1555 implicit true"},
		{"webchat, not delivering", "", "webchat", "+1555", `"provider":"last","deliver":false`, "webchat false"},
	} {
		t.Run(c.name, func(t *testing.T) {
			g := startImported(t, c.allowFrom, map[string]string{"main": fmt.Sprintf(`,"lastProvider":%q,"lastTo":%q`, c.lastChannel, c.lastTo)})
			conn := g.dial(3, "")
			for _, field := range []string{"provider", "channel"} {
				id := conn.Send("agent", `{"message":"hi","sessionKey":"main","idempotencyKey":"`+field+`",`+strings.Replace(c.params, "provider", field, 1)+`}`)
				want(t, conn.Final(id), "ok", true)
				r, err := g.Client.Run(t.Context(), field)
				expect.OK(t, err)
				route := strings.Fields(fmt.Sprintln(r.Route.Channel, r.Route.To, r.Route.Mode, r.Route.Deliver))
				expect.Equal(t, field, strings.Join(route, " "), c.route)
				expect.Equal(t, "session", r.SessionID, "id-main")
				expect.Equal(t, "best effort", r.Route.BestEffort, true)
				expect.Equal(t, "there is a delivery", r.Delivery != nil, r.Route.Deliver)
			}
		})
	}
}

func TestClawdbotRuns(t *testing.T) {
	g := startImported(t, "", map[string]string{"main": `,"verboseLevel":"off"`, "agent:main:subagent:abc": "", "loud": `,"verboseLevel":"on"`})
	c := g.dial(3, "")
	agent := func(params string) gjson.Result { return c.Final(c.Send("agent", params)) }

	agent(turnParams("sub", "agent:main:subagent:abc", "hi"))
	want(t, g.waitForRun("sub"), "session_id", "id-agent:main:subagent:abc", "route.channel", "webchat", "route.to", "", "delivery", "")
	want(t, agent(`{"message":"hi","idempotencyKey":"sms","provider":"sms"}`), "ok", false, "error.code", "INVALID_REQUEST")

	agent(`{"message":"what is in the image?","sessionKey":"main","idempotencyKey":"png",
		"attachments":[{"mimeType":"image/jpeg","content":"` + onePixel + `"},{}]}`)
	asked := g.model.Requests()[1].Last()
	expect.Contains(t, asked.Text(), "what is in the image?\n[Attached: attachments/")
	var images []string
	for _, b := range asked.Blocks {
		if b.File != nil {
			images = append(images, b.File.MIME, base64.StdEncoding.EncodeToString(b.Data))
		}
	}
	expect.Equal(t, "images", strings.Join(images, " "), "image/png "+onePixel)
	want(t, c.Event("chat", "runId", "png", "state", "final"), "sessionKey", "main")

	agent(turnParams("quiet", "agent:main:main", "tool"))
	expect.Contains(t, frameSummary(c, "quiet"), "lifecycle:start assistant")
	agent(turnParams("loud", "loud", "tool"))
	want(t, c.Event("agent", "stream", "tool"), "runId", "loud", "sessionKey", "loud")

	final := agent(turnParams("own", "", "hi")).Get("payload").Raw
	calls := len(g.model.Requests())
	repeat := func(c *reinstest.RPC) {
		expect.Equal(t, "a repeat", c.Call("agent", turnParams("own", "", "another")).Get("payload").Raw, final)
	}
	repeat(c)
	repeat(g.dial(3, ""))
	g.Kill()
	g.Start()
	repeat(g.dial(3, ""))
	expect.Equal(t, "model calls", len(g.model.Requests()), calls)
}

func TestClawdbotWaits(t *testing.T) {
	g := start(t, "")
	c := g.dial(3, "")
	want(t, c.Call("agent.wait", `{"runId":"none","timeoutMs":20}`), "ok", true, "payload.status", "timeout")

	good := c.Send("agent.wait", `{"runId":"good"}`)
	bad := c.Send("agent.wait", `{"runId":"bad"}`)
	c.Send("agent", turnParams("good", "main", "hold"))
	c.Send("agent", turnParams("bad", "main", "fail"))
	started := c.Event("agent", "data.phase", "start").Get("data.startedAt")
	want(t, c.Call("agent.wait", `{"runId":"good","timeoutMs":0}`), "payload.status", "timeout")
	g.release()
	ended := c.Event("agent", "data.phase", "end").Get("data.endedAt")
	expect.Equal(t, "the times are set", started.Int() > 0 && ended.Int() >= started.Int(), true)
	for _, answer := range []gjson.Result{c.Response(good), c.Call("agent.wait", `{"runId":"good","timeoutMs":0}`)} {
		want(t, answer.Get("payload"), "status", "ok", "startedAt", started, "endedAt", ended)
	}
	want(t, c.Response(bad), "ok", true, "payload.status", "error", "payload.error", "~boom")
}
