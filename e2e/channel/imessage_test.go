package channel

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"reins/client"
	"reins/internal/ingress/channel/channeltest"
	"reins/internal/ingress/channel/imessage/imessagetest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func TestIMessage(t *testing.T) {
	contract(t, "imessage", func(t testing.TB) channeltest.Service { return imessagetest.New(t) })
}

func TestIMessageSelfChat(t *testing.T) {
	t.Parallel()
	mac := imessagetest.New(t)
	mac.Set(imessagetest.Mac{Echo: func(text string) string { return text }})
	g := start(t, "imessage", mac, "messages_per_hour: 24")
	echoes := func(n int) {
		reinstest.Until(t, fmt.Sprint(n, " echoes are ignored"), func() bool {
			return slices.ContainsFunc(g.status().Ignored, func(i client.Ignored) bool { return i.Reason == "echo of a reply" && i.Count >= n })
		})
	}
	g.sendDirect(g.Owner, "files")
	echoes(3) // of the text and two files
	expect.Equal(t, "runs", len(g.runs()), 1)

	// The echo is written while the gateway is down.
	mac.Set(imessagetest.Mac{})
	g.sendDirect(g.Owner, "late")
	g.awaitSent(g.Owner, "re late")
	g.awaitEmptyOutbox()
	g.Kill()
	g.sendDirect(g.Owner, "re late")
	g.Start()
	echoes(1)
	expect.Equal(t, "runs after a restart", len(g.runs()), 2)

	// An unrecognised echo starts a loop, which the rate limit ends after a quarter of the hourly
	// allowance.
	mac.Set(imessagetest.Mac{Echo: func(text string) string { return text + "!" }})
	g.sendDirect(g.Owner, "loop")
	g.awaitSent(g.Owner, "Too many messages")
	g.awaitEmptyOutbox()
	g.deliver(channeltest.Incoming{From: g.Guest, Group: g.Group, Text: "afterwards", Mention: true})
	g.awaitSent(g.Group, "re afterwards")
	if turns := g.countSent("re loop"); turns < 2 || turns > 7 {
		t.Errorf("the loop went round %d times", turns)
	}
}

func TestIMessageOnAMac(t *testing.T) {
	t.Parallel()
	mac := imessagetest.New(t)
	mac.Set(imessagetest.Mac{NoDiskAccess: true})
	g := newTestGateway(t, "imessage", mac, `mention: "hey bot"`)
	g.sendDirect(g.Owner, "before the first start")
	g.Start()
	g.awaitState("disconnected")
	expect.Contains(t, g.cli("channels", "status"), "Full Disk Access")

	// The cursor is stored at the first connection, even though no message has arrived.
	mac.Set(imessagetest.Mac{NoAutomation: true})
	g.awaitState("connected")
	g.Kill()
	mac.Backfill(g.Owner, "from iCloud")
	g.deliver(channeltest.Incoming{From: g.Guest, Group: g.Group, Text: "Hey bot, while-down"})
	g.Start()
	reinstest.Until(t, "the delivery names the permission", func() bool { return strings.Contains(g.awaitDelivery("pending").Error, "Automation") })
	mac.Set(imessagetest.Mac{})
	g.awaitDelivery("sent")
	g.awaitIgnored("older than the channel")

	mac.Reply(g.Owner, g.Group, "Hey bot, while-down", "say: not for the agent")
	mac.Reply(g.Guest, g.Group, "re while-down", "say: a reply")
	expect.Contains(t, g.awaitSent(g.Group, "a reply").Text, "In reply to: re while-down")
	expect.Equal(t, "runs", len(g.runs()), 2)
}
