package webhook

import (
	"encoding/base64"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func (a *agent) poll(wait float64) gjson.Result {
	a.t.Helper()
	answer := a.send(pollPath, fmt.Sprintf(`{"agent_id":%q,"wait":%v}`, a.id, wait))
	expect.Equal(a.t, "a poll's status", answer.status, 200)
	return answer.Result
}

// startLongPoll starts the agent's first poll, and returns once the gateway has it.
func (a *agent) startLongPoll() <-chan response {
	held := make(chan response, 1)
	caller := *a
	go func() { held <- caller.send(pollPath, object(`"wait":25,"agent_id":`+quote(a.id))) }()
	reinstest.Until(a.t, "the worker is online", func() bool { return a.api("GET", "", "").Get("worker_online").Bool() })
	return held
}

func TestPolling(t *testing.T) {
	g := start(t, "")
	a := g.pullAgent("a")
	hooked := g.pushAgent("hooked", statuses(202))
	g.call("POST", pollPath, `{}`).want(t, 401)
	a.send(pollPath, `{}`).want(t, 400)
	hooked.send(pollPath, `{"agent_id":"a"}`).want(t, 401)
	hooked.send(pollPath, `{"agent_id":"hooked"}`).want(t, 404)
	expect.Equal(t, "the connect token", string(expect.Must(base64.RawURLEncoding.DecodeString(a.token))), fmt.Sprintf(`{"a":"a","s":%q,"u":%q}`, a.secret, g.URL))
	a.api("GET", "", "").want(t, 200, "worker_online", "")

	held := a.startLongPoll()
	id := a.api("POST", "/tasks", `{"task":"é"}`).want(t, 200, "status", "queued").Get("taskId").Str
	receive(t, held).want(t, 200, "task.task_id", id, "task.agent_id", "a", "task.task", "é", "task.deliverable_kind", "text", "task.callback_url", g.URL+callbackPath)
	want(t, a.task(id), "status", "running", types, list("TASK_STARTED"), "attempts", "[]")
	expect.Equal(t, "an empty poll", a.poll(0).Raw, `{"task":null}`)
	expect.Equal(t, "an empty poll that was held", a.poll(0.05).Raw, `{"task":null}`)
	want(t, a.finish(id, success), "status", "completed", "credit.score", 320)

	cancelled := a.submit("x")
	a.api("POST", "/tasks/"+cancelled+"/cancel", "").want(t, 200)
	a.waitForEnd(cancelled, "error", "cancelled", "events", "[]")
	want(t, a.poll(0), "task", nil)
}

func TestPostsAreIgnoredUntilATaskIsClaimed(t *testing.T) {
	a := start(t, "").pullAgent("a")
	for range 20 {
		id := a.submit("x")
		a.callback(id, success).want(t, 200, "status", "ignored", "reason", "not_claimed")
		id = a.submit("x")
		a.progress(id, "NOTE").want(t, 200, "status", "ignored", "reason", "not_claimed")
		want(t, a.task(id), "status", "queued")
	}
}

func TestTasksComeOldestFirstAcrossARestart(t *testing.T) {
	a := start(t, "").pullAgent("a")
	var ids []string
	for range 60 {
		ids = append(ids, a.submit("x"))
	}
	for i, id := range ids {
		if i%20 == 1 {
			a.Kill()
			a.Start()
		}
		expect.Equal(t, fmt.Sprint("task ", i), a.poll(25).Get("task.task_id").Str, id)
	}
	want(t, a.poll(0), "task", nil)
	want(t, a.finish(ids[0], success), "status", "completed")
}

func TestEachTaskGoesToOnePoller(t *testing.T) {
	a := start(t, "").pullAgent("a")
	const pollers, each = 6, 5
	got := make(chan string, pollers*each)
	var polling sync.WaitGroup
	for range pollers {
		polling.Go(func() {
			for range each {
				got <- a.poll(25).Get("task.task_id").Str
			}
		})
	}
	open := map[string]bool{}
	for range cap(got) {
		open[a.submit("x")] = true
	}
	polling.Wait()
	for range cap(got) {
		delete(open, <-got)
	}
	expect.Equal(t, "tasks that nobody got", len(open), 0)
}

func TestAHeldPollEndsWithItsSecret(t *testing.T) {
	a := start(t, "").pullAgent("a")
	held := a.startLongPoll()
	stdout, _ := a.cli(0, "agents", "secret", "a", "--connect-token")
	a.secret = gjson.GetBytes(expect.Must(base64.RawURLEncoding.DecodeString(strings.TrimSpace(stdout))), "s").Str
	id := a.submit("x")
	receive(t, held).want(t, 401)
	want(t, a.poll(25), "task.task_id", id)
}

func TestAnUnclaimedTaskFailsUnscored(t *testing.T) {
	a := start(t, "idle_timeout: 100ms").pullAgent("a")
	id := a.submit("x")
	a.waitForEnd(id, "status", "failed", "error", "~no worker", "credit", nil, "events", "[]")
	want(t, a.poll(0), "task", nil)
	a.callback(id, success).want(t, 200, "reason", "late")
}
