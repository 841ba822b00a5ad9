package channel

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"reins/internal/ingress/channel/channeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

// testScenarios checks that replies arrive on the routes that Clawdbot's own tests use.
func testScenarios(t *testing.T, name string, newFake func(testing.TB) channeltest.Service) {
	t.Parallel()
	const last = `"provider":"last","deliver":true`
	for _, c := range []struct{ title, channel, allowFrom, lastChannel, lastTo, params, chat string }{
		{"a stale target gives way to the list", "whatsapp", "+15550100009", "whatsapp", "+1555", last, "+15550100009"},
		{"no last route", "whatsapp", "+1555", "", "", `"deliver":true`, "+1555"},
		{"last", "whatsapp", "", "whatsapp", "+1555", last, "+1555"},
		{"last is webchat", "whatsapp", "+1555", "webchat", "+1555", last, "+1555"},
		{"last", "telegram", "", "telegram", "123", last, "123"},
		{"last", "discord", "", "discord", "channel:discord-123", last, "discord-123"},
		{"last", "slack", "", "slack", "channel:slack-123", last, "slack-123"},
		{"last", "signal", "", "signal", "+15551234567", last, "+15551234567"},
		{"last", "msteams", "", "msteams", "conversation:teams-123", last, "teams-123"},
		{"by its alias", "imessage", "", "imessage", "chat_id:123", `"provider":"imsg","deliver":true`, "123"},
	} {
		if c.channel != name {
			continue
		}
		t.Run(c.title, func(t *testing.T) {
			t.Parallel()
			g := newTestGateway(t, name, newFake(t), "allow_from: ["+c.allowFrom+"]")
			index := fmt.Sprintf(`{"main":{"sessionId":"s","updatedAt":1700000000000,"lastProvider":%q,"lastTo":%q}}`, c.lastChannel, c.lastTo)
			expect.OK(t, os.WriteFile(filepath.Join(g.Dir, "sessions.json"), []byte(index), 0o600))
			g.cli("import", "sessions.json")
			conn := g.Start().Dial(reinstest.Connect(3, g.Token, ""))
			agent := func(key, params string) bool {
				return conn.Final(conn.Send("agent", fmt.Sprintf(`{"message":%q,"sessionKey":"main","idempotencyKey":%[1]q,%s}`, key, params))).Get("ok").Bool()
			}
			expect.Equal(t, "an unknown channel is ok", agent("sms", `"provider":"sms","deliver":true`), false)
			expect.Equal(t, "a route with no delivery is ok", agent("quiet", `"provider":"teams","to":"conversation:teams-abc"`), true)
			expect.Equal(t, "the scenario is ok", agent("hi", c.params), true)
			g.awaitSent(c.chat, "re hi")
			g.awaitDelivery("sent")
			expect.Equal(t, "messages", len(g.Sent("")), 1)
		})
	}
}
