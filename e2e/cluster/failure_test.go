package cluster

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"reins/client"
	"reins/internal/core/store"
	"reins/internal/core/store/storetest"
	"reins/internal/ingress/channel/channeltest"
	"reins/internal/ingress/channel/telegram/telegramtest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func TestASilentNodesWorkMovesAndItWritesNothingStale(t *testing.T) {
	eachConnection(t, testSilentNode)
}

func testSilentNode(t *testing.T, db store.Options) {
	t.Parallel()
	chat := telegramtest.New(t)
	owner := chat.Fixture().Owner
	c := newTestClusterOn(t, db, "", fmt.Sprintf("channels:\n  telegram: {%s, owner: %q}", chat.Settings(), owner))
	a := c.startNode("a")
	blocked := c.submitBlocked(a, client.RunRequest{SessionKey: "s"})
	next := submit(t, a, client.RunRequest{SessionKey: "s", Message: "next"})
	b := c.startNode("b")

	expect.OK(t, a.Process().Signal(syscall.SIGSTOP))
	c.release() // node a will find the model's answer when it resumes
	status, body := b.HTTP("POST", "/api/cron", `{"name":"soon","at":"1s","message":"tick"}`)
	expect.Equal(t, body, status, 201)
	expect.Equal(t, "the session goes on", wait(t, b, next.ID).Output, "re next")
	chat.Deliver(channeltest.Incoming{ID: 1, From: owner, Text: "anybody"})
	reinstest.Until(t, "the chat is answered", func() bool { return strings.Contains(fmt.Sprint(chat.Sent(owner)), "re anybody") })
	fired := func() (n int) {
		list, _ := b.Client.Runs(t.Context(), client.RunQuery{})
		for _, run := range list.Runs {
			if strings.Contains(run.Message, "tick") {
				n++
			}
		}
		return n
	}
	reinstest.Until(t, "the schedule fires", func() bool { return fired() > 0 })
	_, before := b.HTTP("GET", "/api/runs/"+blocked.ID+"/events", "")
	expect.Contains(t, before, `"phase":"resume"`)

	expect.OK(t, a.Process().Signal(syscall.SIGCONT))
	reinstest.Until(t, "it joins again, as the youngest", func() bool { return nodeNames(t, a) == "b*a" })
	expect.Equal(t, "its own agent", a.Run(client.RunRequest{Agent: "on-a", Message: "back"}).Output, "re back")
	_, after := a.HTTP("GET", "/api/runs/"+blocked.ID+"/events", "")
	expect.Equal(t, "the run's events", after, before)
	expect.Equal(t, "firings", fired(), 1)
	expect.Equal(t, "replies", strings.Count(fmt.Sprint(chat.Sent(owner)), "re anybody"), 1)
}

func TestANodeThatStopsHandsOverAtOnce(t *testing.T) {
	t.Parallel()
	c := newTestCluster(t, "", "")
	a := c.startNode("a")
	asking := submit(t, a, client.RunRequest{Message: "command"})
	approval := pendingApproval(t, a, asking.ID)
	b := c.startNode("b")
	a.Stop()
	_, err := b.Client.Decide(t.Context(), approval, client.Decision{Decision: "approved"})
	expect.OK(t, err)
	expect.Equal(t, "output", wait(t, b, asking.ID).Output, "ran it")
	expect.Lacks(t, b.Log(), "silent for too long")
}

func TestNodesRecoverFromLostNotifications(t *testing.T) {
	t.Parallel()
	c := newTestCluster(t, "", "")
	a, b := c.startNode("a"), c.startNode("b")
	rpc := b.Dial("")
	request := rpc.Send("agent", `{"message":"command","agentId":"on-a","idempotencyKey":"k"}`)
	approval := pendingApproval(t, b, "k")
	blocked := c.submitBlocked(b, client.RunRequest{Agent: "on-a"})

	// Changing the database directly sends no notifications, as if they were lost while the nodes
	// were disconnected.
	db := storetest.SQL(t, c.db)
	_, err := db.Exec(`UPDATE approvals SET state = 'approved' WHERE id = $1`, approval)
	expect.OK(t, err)
	_, err = db.Exec(`UPDATE queue SET cancelled = 1 WHERE run = (SELECT n FROM runs WHERE id = $1)`, blocked.ID)
	expect.OK(t, err)
	_, err = db.Exec(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE application_name = current_setting('application_name') AND pid <> pg_backend_pid()`)
	expect.OK(t, err)

	expect.Contains(t, rpc.Final(request).Raw, "ran it")
	reinstest.Until(t, "the cancel is heeded", func() bool {
		now, _ := a.Client.Run(t.Context(), blocked.ID)
		return now.State == client.Cancelled
	})
}
