package channel

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"reins/client"
	"reins/internal/app/datadir"
	"reins/internal/core/store"
	"reins/internal/core/store/storetest"
	"reins/internal/ingress/channel/channeltest"
	"reins/internal/ingress/channel/telegram/telegramtest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

// withFailingInserts makes inserts into a table fail while do runs, and until the gateway has
// failed twice.
func (g *testGateway) withFailingInserts(table string, do func()) {
	g.t.Helper()
	db := storetest.SQL(g.t, store.Options{File: filepath.Join(g.DataDir, datadir.Database)})
	failures := func() int { return strings.Count(g.Log(), "the ledger is failing") }
	before := failures()
	_, err := db.Exec(`CREATE TRIGGER fault BEFORE INSERT ON ` + table + ` BEGIN SELECT RAISE(ABORT, 'no room'); END`)
	expect.OK(g.t, err)
	do()
	reinstest.Until(g.t, "the store has failed twice", func() bool { return failures() >= before+2 })
	_, err = db.Exec(`DROP TRIGGER fault`)
	expect.OK(g.t, err)
}

func TestAMessageThatWaitsForTheStoreCountsOnce(t *testing.T) {
	g := startHub(t, "messages_per_hour: 4") // allows a burst of one message
	g.withFailingInserts("runs", func() { g.sendDirect(g.Owner, "command") })
	g.awaitSent(g.Owner, "ran.txt")

	waiting, err := g.Client.Approvals(t.Context(), client.ApprovalQuery{})
	expect.OK(t, err)
	g.withFailingInserts("outbox", func() { g.sendDirect(g.Owner, "/approve "+waiting.Approvals[0].ID) })
	g.awaitSent(g.Owner, "Approved once.")
	g.awaitSent(g.Owner, "ran it")
	expect.Equal(t, "reasons for ignoring", len(g.status().Ignored), 0)
}

func TestTwoBotAccountsShareNoGuestsSession(t *testing.T) {
	g := startHub(t, "")
	m := g.sendDirect(g.Guest, "my word is plum")
	g.awaitSent(g.Guest, "re plum")
	g.Stop()
	g.fake.(*telegramtest.Fake).SetBotID(telegramtest.BotID + 1)
	g.Start()
	m.Text = "what is the word" // each bot counts its messages from 1
	g.fake.Deliver(m)
	g.awaitSent(g.Guest, "re word")
	expect.Lacks(t, string(g.lastRequest().Body), "plum")
}

func TestAGroupSeesToolCallsOnlyIfAskedForThere(t *testing.T) {
	t.Parallel()
	g := newTestGateway(t, "telegram", telegramtest.New(t), "")
	g.editConfig(func(s string) string { return strings.Replace(s, "main: {", "main: {verbose: true, ", 1) })
	g.Start()
	inGroup := func(text string) {
		g.deliver(channeltest.Incoming{From: g.Owner, Group: g.Group, Text: text, Mention: true})
	}
	inGroup("files")
	g.awaitSent(g.Group, "ran it")
	g.sendDirect(g.Owner, "command") // calls are shown in order, so any of the group's came first
	g.awaitSent(g.Owner, "run_command {")
	g.awaitEmptyOutbox()
	expect.Equal(t, "calls shown in the group", g.countSent("attach_file"), 0)
	inGroup("/verbose on")
	inGroup("files")
	g.awaitSent(g.Group, "attach_file")
}

func TestEverySendInAnOutageSaysWhyItWaits(t *testing.T) {
	g := startHub(t, "")
	g.SetOutage(true)
	g.awaitState("disconnected")
	for i := range 2 {
		expect.Contains(t, g.cli("channels", "send", "--to", g.Owner, fmt.Sprint("note ", i)), "telegram is not connected")
	}
}

func TestThePromptOfAnEndedApprovalIsNotRetried(t *testing.T) {
	g := startHub(t, "")
	g.OnSend(func(s channeltest.Sent) channeltest.Verdict {
		return map[bool]channeltest.Verdict{true: channeltest.Refuse}[len(s.Buttons) > 0]
	})
	g.sendDirect(g.Owner, "command")
	reinstest.Until(t, "the question has failed", func() bool { return g.status().Failed == 1 })
	g.sendDirect(g.Owner, "/stop")
	g.awaitSent(g.Owner, "Stopped.")
	reinstest.Until(t, "the run has ended", func() bool { return g.runs()[0].State.Ended() })
	failed, err := g.Client.Deliveries(t.Context(), client.DeliveryQuery{State: "failed"})
	expect.OK(t, err)
	_, stderr, _ := g.CLI("channels", "retry", failed.Deliveries[0].ID)
	expect.Contains(t, stderr, "no longer waits for an answer")
	expect.Equal(t, "failed deliveries", g.status().Failed, 0)
}
