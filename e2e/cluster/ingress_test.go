package cluster

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"reins/client"
	"reins/internal/core/store"
	"reins/internal/ingress/channel/channeltest"
	"reins/internal/ingress/channel/telegram/telegramtest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

// Each subtest asks node b about a run, agent or connection that node a holds.
func TestAnyNodeAnswersForAnyOther(t *testing.T) { eachConnection(t, testAnyNodeAnswersForAnyOther) }

func testAnyNodeAnswersForAnyOther(t *testing.T, db store.Options) {
	t.Parallel()
	dispatched := make(chan struct{}, 1)
	hook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { dispatched <- struct{}{} }))
	defer hook.Close()
	chat := telegramtest.New(t)
	c := newTestClusterOn(t, db, fmt.Sprintf(`  hook: {runtime: webhook, webhook_url: %q, node: a}
  pull: {runtime: local}
  far: {runtime: echo, runner: laptop}
  poor: {budget: {daily_usd: 0.05}}`, hook.URL), fmt.Sprintf("channels:\n  telegram: {%s, owner: %q}", chat.Settings(), chat.Fixture().Owner))
	a, b := c.startNode("a"), c.startNode("b")
	expect.Equal(t, "nodes", nodeNames(t, b), "a*b")
	out, _, _ := b.CLI("nodes")
	expect.Contains(t, out, "leader", "member")

	t.Run("a run over RPC", func(t *testing.T) {
		rpc := b.Dial("")
		defer rpc.Close()
		final := rpc.Final(rpc.Send("agent", `{"message":"hi","agentId":"on-a","idempotencyKey":"k1"}`))
		expect.Contains(t, final.Raw, `"status":"ok"`, "re hi")
		expect.Equal(t, "streamed", rpc.Event("agent", "stream", "assistant").Get("data.text").Str, "re hi")
	})
	t.Run("events and a cancel", func(t *testing.T) {
		blocked := c.submitBlocked(b, client.RunRequest{Agent: "on-a"})
		var seqs []int64
		for e, err := range b.Client.Follow(t.Context(), blocked.ID, 0) {
			expect.OK(t, err)
			if e.Seq > 0 {
				seqs = append(seqs, e.Seq)
			}
			if strings.Contains(string(e.Data), "so far") {
				_, err := b.Client.Cancel(t.Context(), blocked.ID)
				expect.OK(t, err)
			}
		}
		expect.Equal(t, "events", fmt.Sprint(seqs), "[1 2 3]")
		expect.Equal(t, "state", wait(t, b, blocked.ID).State, client.Cancelled)
	})
	t.Run("an approval", func(t *testing.T) {
		asking := submit(t, b, client.RunRequest{Agent: "on-a", Message: "command"})
		_, err := b.Client.Decide(t.Context(), pendingApproval(t, b, asking.ID), client.Decision{Decision: "approved"})
		expect.OK(t, err)
		expect.Equal(t, "output", wait(t, b, asking.ID).Output, "ran it")
	})
	agentCalls := func(agent string) func(route, body string) gjson.Result {
		secret, err := b.Client.RotateSecret(t.Context(), agent)
		expect.OK(t, err)
		return func(route, body string) gjson.Result {
			status, answer := b.HTTP("POST", route, body, "X-Runtime-Secret", secret.Secret)
			expect.Equal(t, route+" "+answer, status, http.StatusOK)
			return gjson.Parse(answer)
		}
	}
	t.Run("progress and a callback", func(t *testing.T) {
		call := agentCalls("hook")
		task := submit(t, b, client.RunRequest{Agent: "hook", Message: "go"})
		<-dispatched
		call("/api/runtime/progress", fmt.Sprintf(`{"task_id":%q,"event":{"event_type":"HALF_WAY"}}`, task.ID))
		call("/api/runtime/callback", fmt.Sprintf(`{"task_id":%q,"success":true,"output":"done"}`, task.ID))
		expect.Equal(t, "output", wait(t, b, task.ID).Output, "done")
		_, events := b.HTTP("GET", "/api/runs/"+task.ID+"/events", "")
		expect.Contains(t, events, "HALF_WAY")
	})
	t.Run("a pull worker", func(t *testing.T) {
		call := agentCalls("pull")
		task := submit(t, b, client.RunRequest{Agent: "pull", Message: "go"})
		expect.Equal(t, "task", call("/api/worker/poll", `{"agent_id":"pull","wait":20}`).Get("task.task_id").Str, task.ID)
		call("/api/runtime/callback", fmt.Sprintf(`{"task_id":%q,"success":true,"output":"pulled"}`, task.ID))
		expect.Equal(t, "output", wait(t, b, task.ID).Output, "pulled")
		agent, err := b.Client.Agent(t.Context(), "pull")
		expect.OK(t, err)
		expect.Equal(t, "the worker is online", agent.WorkerOnline, true)
	})
	t.Run("a runner", func(t *testing.T) {
		invited, err := b.Client.AddRunner(t.Context(), client.RunnerRequest{Name: "laptop"})
		expect.OK(t, err)
		laptop := reinstest.New(t, "share: full\nagents: {far: {runtime: echo}}")
		runner := laptop.Command("runners", "connect", "--url", b.URL, "--token", invited.Token)
		expect.OK(t, runner.Start())
		t.Cleanup(func() { _ = runner.Wait() })
		long := strings.Repeat("far away ", 5000)
		expect.Equal(t, "output", b.Run(client.RunRequest{Agent: "far", Message: long}).Output, "Echo: "+long)
	})
	t.Run("chat", func(t *testing.T) {
		chat.Deliver(channeltest.Incoming{ID: 1, From: chat.Fixture().Owner, Text: "hello"})
		sent, err := b.Client.Send(t.Context(), client.SendRequest{To: chat.Fixture().OwnerTarget, Message: "from b"})
		expect.OK(t, err)
		expect.Equal(t, "delivery", sent.State, "sent")
		rpc := b.Dial("")
		defer rpc.Close()
		expect.Contains(t, rpc.Call("channels.status", "{}").Raw, `"connected":true`)
		_, statuses := b.HTTP("GET", "/api/channels", "")
		expect.Contains(t, statuses, `"state":"connected"`)
	})
	t.Run("agents and tokens", func(t *testing.T) {
		_, err := a.Client.CreateAgent(t.Context(), client.Agent{ID: "new", Runtime: "echo"})
		expect.OK(t, err)
		expect.Equal(t, "output", b.Run(client.RunRequest{Agent: "new", Message: "x"}).Output, "Echo: x")
		created, err := a.Client.CreateToken(t.Context(), client.TokenRequest{Name: "brief", Scopes: []string{"read"}})
		expect.OK(t, err)
		rpc := b.Dial(reinstest.Connect(3, created.Secret, ""))
		expect.OK(t, a.Client.RevokeToken(t.Context(), "brief"))
		expect.Equal(t, "close code", rpc.Closed(), 1008)
	})
	t.Run("a session's order", func(t *testing.T) {
		var last client.Run
		for i := range 10 {
			last = submit(t, []*reinstest.Gateway{a, b}[i%2], client.RunRequest{SessionKey: "shared", Message: fmt.Sprint("m", i)})
		}
		wait(t, a, last.ID)
		var texts []string
		requests := c.model.Requests()
		for _, m := range requests[len(requests)-1].Messages {
			texts = append(texts, m.Text())
		}
		expect.Contains(t, strings.Join(texts, ","), "m0,re m0,m1,re m1,m2,re m2,m3,re m3,m4,re m4,m5,re m5,m6,re m6,m7,re m7,m8,re m8,m9")
	})
	t.Run("one budget", func(t *testing.T) {
		// Each call reserves over $0.016, so the daily budget allows three at once.
		asked := len(c.model.Requests())
		var submitting sync.WaitGroup
		for i := range 8 {
			submitting.Go(func() { submit(t, []*reinstest.Gateway{a, b}[i%2], client.RunRequest{Agent: "poor", Message: "hold"}) })
		}
		submitting.Wait()
		reinstest.Until(t, "all have started, and two are at the model", func() bool {
			list, _ := b.Client.Runs(t.Context(), client.RunQuery{Agent: "poor", State: client.Running})
			return len(list.Runs) == 8 && len(c.model.Requests()) >= asked+2
		})
		b.Run(client.RunRequest{Agent: "echo", Message: "time passes"})
		expect.Equal(t, "at most three are", len(c.model.Requests())-asked <= 3, true)
		c.release()
	})
}
