package channel

import (
	"testing"

	"reins/internal/ingress/channel/channeltest"
	"reins/internal/ingress/channel/telegram/telegramtest"
	"reins/internal/testkit/expect"
)

func TestTelegram(t *testing.T) {
	contract(t, "telegram", func(t testing.TB) channeltest.Service { return telegramtest.New(t) })
}

func TestTelegramGroupBecomesSupergroup(t *testing.T) {
	t.Parallel()
	const group, supergroup = "-4001", "-1002000000009"
	fake := telegramtest.New(t)
	g := start(t, "telegram", fake, "owner: "+fake.Fixture().Owner+", groups: ["+group+"]")
	g.deliver(channeltest.Incoming{From: g.Guest, Group: group, Text: "before", Mention: true})
	g.awaitSent(group, "re before")

	fake.Upgrade(group, supergroup)
	g.cli("channels", "send", "--to="+group, "**to** @the_old_id")
	g.awaitSent(supergroup, "to @the_old_id")
	g.Stop()
	g.Start()
	g.deliver(channeltest.Incoming{From: g.Guest, Group: supergroup, Text: "after", Mention: true})
	g.awaitSent(supergroup, "re after")
	expect.Equal(t, "the session", g.runs()[0].SessionKey, g.runs()[1].SessionKey)
}

func TestStatusShowsTheIdsThatASetUpNeeds(t *testing.T) {
	g := startHub(t, "")
	g.sendDirect(g.UnknownSender, "hello")
	g.deliver(channeltest.Incoming{From: g.Owner, Group: g.OtherGroup, Text: "hello", Mention: true})
	g.awaitIgnored("group is not listed")
	expect.Contains(t, g.cli("channels"), g.UnknownSender, g.OtherGroup)
}
