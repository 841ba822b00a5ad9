package webhook

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func events(kinds string) string {
	return `"events":[{"event_type":"` + strings.Join(strings.Fields(kinds), `"},{"event_type":"`) + `"}]`
}

func TestTheLogHasOneStartAndOneEnding(t *testing.T) {
	a := start(t, "").pushAgent("a", statuses(202))
	for _, c := range []struct{ progress, outcome, callback, log, sources string }{
		{"", success, "", "TASK_STARTED TASK_COMPLETED RUN_SCORED", "gateway gateway gateway"},
		{"", success, "NOTE TASK_STARTED TASK_FAILED TASK_COMPLETED TASK_STARTED TASK_COMPLETED", "TASK_STARTED NOTE TASK_COMPLETED RUN_SCORED", "agent agent agent gateway"},
		{"TASK_COMPLETED", `"success":false`, "TASK_COMPLETED", "TASK_STARTED TASK_FAILED RUN_SCORED", "gateway gateway gateway"},
		{"TASK_STARTED A A", success, "TASK_STARTED A B A A", "TASK_STARTED A A B A TASK_COMPLETED RUN_SCORED", "agent agent agent agent agent gateway gateway"},
		{"RUN_SCORED", success, "VERIFIED_TASK_COMPLETED VERIFIED_TASK_FAILED RUN_SCORED", "TASK_STARTED TASK_COMPLETED RUN_SCORED", "gateway gateway gateway"},
	} {
		id := a.submitDelivered("x")
		for kind := range strings.FieldsSeq(c.progress) {
			a.progress(id, kind).want(t, 200, "status", "ok")
		}
		want(t, a.task(id), "status", "running", "credit", nil, `events.#(event_type=="TASK_COMPLETED")`, "")
		want(t, a.finish(id, c.outcome, events(c.callback)), types, list(c.log), "events.#.source", list(c.sources),
			"events.2.order", 3, "credit.breakdown.verifiedTasks", 0)
	}
}

func TestARunKeeps500Events(t *testing.T) {
	a := start(t, "").pushAgent("a", statuses(202))
	id := a.submitDelivered("x")
	a.progress(id, "EARLY").want(t, 200)
	want(t, a.finish(id, success, `"quality_score":1`, events(strings.Repeat("STUFFING ", 600))),
		`events.#(source=="agent")#|#`, 500, "events.1.event_type", "EARLY", "events.501.event_type", "TASK_COMPLETED",
		"events.502.detail", `{"seq":1,"class":"S","q":1000}`, "credit.score", 325)
	a.api("GET", "/events", "").want(t, 200, "events.#", 50)
	a.api("GET", "/events?limit=999", "").want(t, 200, "events.#", 200)
	a.api("GET", "/events?limit=0", "").want(t, 400)
}

func TestProgressIsThrottledAndCallbacksAreNot(t *testing.T) {
	a := start(t, "").pushAgent("a", statuses(202))
	id := a.submitDelivered("x")
	other := a.submitDelivered("y")
	var accepted, throttled atomic.Int64
	reinstest.Until(t, "progress is throttled", func() bool {
		var posting sync.WaitGroup
		for range 60 {
			posting.Go(func() {
				// An event that is dropped counts too, and does not wait for the disk.
				resp := expect.Must(a.Open("POST", progressPath, object(`"event":{"event_type":"RUN_SCORED"},"task_id":`+quote(id)), "X-Runtime-Secret", a.secret))
				_ = resp.Body.Close()
				if resp.StatusCode == 200 {
					accepted.Add(1)
				} else if resp.StatusCode == 429 && resp.Header.Get("Retry-After") == "1" {
					throttled.Add(1)
				}
			})
		}
		posting.Wait()
		return throttled.Load() > 0
	})
	expect.Equal(t, "50 or more were accepted", accepted.Load() >= 50, true)
	a.progress(other, "NOTE").want(t, 200, "status", "ok")
	want(t, a.finish(id, success), "status", "completed")
}

func TestAnAgentsEventsAreNewestFirst(t *testing.T) {
	a := start(t, "").pullAgent("a")
	id := a.submit("x")
	a.poll(25)
	a.finish(id, success)
	for range 55 {
		a.submit("queued, so it has no events")
	}
	a.api("GET", "/events?limit=2", "").want(t, 200, types, list("RUN_SCORED TASK_COMPLETED"), "events.0.task_id", id)
}
