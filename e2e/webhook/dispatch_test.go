package webhook

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"reins/client"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

const (
	quickRetries = "retry_delays: [5ms, 5ms, 5ms, 5ms]"
	png          = "\x89PNG\r\n\x1a\n"
)

func images(n int, data string) string {
	return `"images":[` + strings.Repeat(`,{"data_base64":"`+b64(data)+`"}`, n)[1:] + "]"
}

func TestDispatchOnTheWire(t *testing.T) {
	g := start(t, "", "public_url: https://gateway.example/", "checks: {fine: ['true']}")
	a := g.pushAgent("a", statuses(202))
	id := a.api("POST", "/tasks", object(`"task":" é <🌍>\n","expected_answer":"42","check":"fine"`, images(1, png))).want(t, 200, "status", "running").Get("taskId").Str
	d := a.next()
	stored := expect.Must(g.Client.Run(t.Context(), id))
	expect.Equal(t, "the state", stored.State, client.Running)
	expect.Equal(t, "the body", d.Raw, `{"agent_id":"a","task_id":"`+id+`","task":"\u00e9 <\ud83c\udf0d>",`+
		`"callback_url":"https://gateway.example/api/runtime/callback","progress_url":"https://gateway.example/api/runtime/progress",`+
		`"session_id":"`+stored.SessionID+`","images":[{"mime":"image/png","data_base64":"`+b64(png)+`"}]}`)
	for name, pattern := range map[string]string{
		"Content-Type": "application/json", "Content-Length": strconv.Itoa(len(d.Raw)), "Content-Encoding": "", "User-Agent": `Reins/\S+`,
		"X-Runtime-Secret": a.secret, "Webhook-Id": "msg_[A-Za-z0-9]{22}",
	} {
		expect.Equal(t, name+": "+d.header.Get(name), regexp.MustCompile("^"+pattern+"$").MatchString(d.header.Get(name)), true)
	}
	sent := expect.Must(strconv.ParseInt(d.header.Get("Webhook-Timestamp"), 10, 64))
	expect.Equal(t, "the timestamp is of the attempt", sent >= stored.CreatedAt.Unix() && sent <= d.at.Unix(), true)
	expect.Equal(t, "signed", d.signedWith(a.secret), true)
	want(t, a.task(id), "status", "running", "output", nil, "result", nil, "credit", nil, "error", nil)

	a.api("PATCH", "", `{"instructions":"Be brief.","send_secret_header":false}`).want(t, 200)
	a.submit("again")
	second := a.next()
	want(t, second.Result, "task", "Be brief.\n\n---\n\nTask: again", "@keys", list("agent_id task_id task callback_url progress_url session_id"))
	expect.Equal(t, "the secret's header", second.header.Get("X-Runtime-Secret"), "")
	expect.Equal(t, "still signed", second.signedWith(a.secret), true)
	expect.Equal(t, "a new id", second.header.Get("Webhook-Id") != d.header.Get("Webhook-Id"), true)
	expect.Equal(t, "a new session", second.Get("session_id").Str != stored.SessionID, true)
}

func TestAConversationKeepsItsSessionAndOrder(t *testing.T) {
	a := start(t, "").pushAgent("a", statuses(202))
	first, second := a.submit("one", `"session_id":"chat"`), a.submit("two", `"session_id":"chat"`)
	d := a.next()
	want(t, d.Result, "task_id", first, "callback_url", a.URL+callbackPath)
	a.finish(first, success)
	want(t, a.next().Result, "task_id", second, "session_id", d.Get("session_id").Str)
}

func TestTaskRefusals(t *testing.T) {
	g := start(t, "")
	a := g.pushAgent("a", statuses(202))
	for _, body := range []string{
		`{}`, `{"task":" \n"}`, `{"task":"` + strings.Repeat("x", 256<<10+1) + `"}`, `{"task":"x","check":"unknown"}`,
		object(`"task":"x"`, images(5, png)), object(`"task":"x"`, images(1, "text")), object(`"task":"x"`, images(1, png+strings.Repeat("x", 5<<20))),
	} {
		a.api("POST", "/tasks", body).want(t, 400)
	}
	a.api("POST", "/tasks", `{"task":"x"}`, "Authorization", "", "X-Runtime-Secret", a.secret).want(t, 401)
	g.call("POST", "/api/agents/nobody/tasks", `{"task":"x"}`).want(t, 404)
	expect.Must(g.Client.CreateAgent(t.Context(), client.Agent{ID: "new", Runtime: "webhook", WebhookURL: a.url}))
	g.call("POST", "/api/agents/new/tasks", `{"task":"x"}`).want(t, 409, "error.message", "~no secret yet")
	expect.Equal(t, "through the runs API", g.Run(client.RunRequest{Agent: "new", Message: "x"}).Error.Code, "agent_unavailable")

	id := a.submitDelivered(strings.Repeat("x", 256<<10))
	g.call("GET", "/api/agents/new/tasks/"+id, "").want(t, 404)
	g.call("POST", "/api/agents/new/tasks/"+id+"/cancel", "").want(t, 404)
	g.call("POST", "/api/agents/new/tasks/"+id+"/verdict", `{"verdict":"up"}`).want(t, 404)
	a.api("POST", "/tasks/"+id+"/cancel", "").want(t, 200, "status", "failed", "error", "cancelled", "credit", nil, types, list("TASK_STARTED TASK_FAILED"))
	expect.Equal(t, "posts to the agent", len(a.posts), 1)
}

func TestRetries(t *testing.T) {
	g := start(t, quickRetries)
	a := g.pushAgent("a", func(w http.ResponseWriter, d dispatch) {
		if d.n == 1 {
			panic(http.ErrAbortHandler)
		}
		statuses(0, 408, 429, 500, 202)(w, d)
		_, _ = io.WriteString(w, `{"success":true,"output":"not a result"}`)
	})
	id := a.submitDelivered("é")
	first := a.next()
	for range 4 {
		d := a.next()
		expect.Equal(t, "the body", d.Raw, first.Raw)
		expect.Equal(t, "the id", d.header.Get("Webhook-Id"), first.header.Get("Webhook-Id"))
	}
	want(t, a.task(id), "status", "running", "attempts.#.attempt", "[1,2,3,4,5]", "attempts.#.status", "[408,429,500,202]", "attempts.0.error", "~EOF")

	down := g.pushAgent("down", statuses(503))
	down.waitForEnd(down.submit("x"), "status", "failed", "error", "~503", "attempts.#", 5, "credit", nil, "events", "[]")
	expect.Equal(t, "posts", len(down.posts), 5)
}

func TestRetryAfterLengthensTheWait(t *testing.T) {
	g := start(t, quickRetries)
	limited := func(id string, header func(dispatch) string) *agent {
		a := g.pushAgent(id, func(w http.ResponseWriter, d dispatch) {
			w.Header().Set("Retry-After", header(d))
			statuses(429, 202)(w, d)
		})
		a.submit("x")
		return a
	}
	for _, a := range []*agent{
		limited("seconds", func(dispatch) string { return "1" }),
		limited("date", func(d dispatch) string { return d.at.Add(2 * time.Second).UTC().Format(http.TimeFormat) }),
	} {
		first, second := a.next(), a.next()
		expect.Equal(t, a.id+" waited", second.at.Sub(first.at) >= time.Second, true)
		expect.Equal(t, "signed afresh", second.header.Get("Webhook-Timestamp") > first.header.Get("Webhook-Timestamp") && second.signedWith(a.secret), true)
	}
}

func TestRepliesThatFailAtOnce(t *testing.T) {
	g := start(t, quickRetries)
	elsewhere, followed := serve(t, statuses(202))
	for i, c := range []struct {
		status   int
		location string
	}{{301, elsewhere}, {307, elsewhere}, {302, "http://[unreadable"}, {400, ""}, {404, ""}} {
		a := g.pushAgent(fmt.Sprint("a", i), func(w http.ResponseWriter, _ dispatch) {
			w.Header().Set("Location", c.location)
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, strings.Repeat("é", 5000))
		})
		a.waitForEnd(a.submit("x"), "status", "failed", "credit", nil, "attempts.#", 1,
			"error", fmt.Sprintf("the task was not delivered (attempt 1): the webhook answered %d: %s", c.status, strings.Repeat("é", 300)))
	}
	expect.Equal(t, "redirects followed", len(followed), 0)
}

func TestGoneDisablesUntilTheURLIsSavedAgain(t *testing.T) {
	a := start(t, quickRetries).pushAgent("a", statuses(410, 202))
	a.waitForEnd(a.submit("x"), "status", "failed", "error", "~410", "attempts.#", 1, "credit", nil)
	a.rotate()
	a.api("PATCH", "", `{"name":"Renamed"}`).want(t, 200, "webhook_disabled", true)
	a.api("POST", "/tasks", `{"task":"x"}`).want(t, 409, "error.message", "~save its URL again")
	a.api("PATCH", "", object(`"webhook_url":`+quote(a.url))).want(t, 200, "webhook_disabled", "", "secret_configured", true)
	a.submitDelivered("x")
}

// heldReply answers its first request with a status once release is closed, and later ones with 202.
func heldReply(t *testing.T, status int) (_ reply, release chan struct{}) {
	release = make(chan struct{})
	return func(w http.ResponseWriter, d dispatch) {
		if d.n == 1 {
			select {
			case <-release:
			case <-t.Context().Done():
			}
		}
		statuses(status, 202)(w, d)
	}, release
}

func TestAnOldURLIsLeftBehind(t *testing.T) {
	g := start(t, quickRetries)
	for _, status := range []int{503, 410} {
		answer, release := heldReply(t, status)
		a := g.pushAgent(fmt.Sprint("a", status), answer)
		id := a.submit("x")
		a.next()
		moved, posts := serve(t, statuses(202))
		a.api("PATCH", "", object(`"webhook_url":`+quote(moved))).want(t, 200)
		a.rotate()
		close(release)
		if status == 410 {
			a.waitForEnd(id, "error", "~410")
		} else {
			a.waitForField(id, "attempts.#", "2")
			expect.Equal(t, "the retry went to the new URL with the new secret", len(posts) == 1 && (<-posts).signedWith(a.secret), true)
		}
		expect.Equal(t, "further posts to the old URL", len(a.posts), 0)
		a.api("GET", "", "").want(t, 200, "webhook_disabled", "")
	}
}

func TestADispatchOutlivesACrash(t *testing.T) {
	g := start(t, quickRetries)
	a := g.pushAgent("a", func(w http.ResponseWriter, d dispatch) {
		if d.n == 2 {
			<-t.Context().Done()
		}
		statuses(500, 500, 202)(w, d)
	})
	a.api("PATCH", "", `{"instructions":"Old."}`).want(t, 200)
	id := a.submit("é", images(1, png))
	first := a.next()
	a.next()
	a.api("PATCH", "", `{"instructions":"New."}`).want(t, 200)
	g.Kill()
	g.Start()
	again := a.next()
	expect.Equal(t, "the body", again.Raw, first.Raw)
	expect.Equal(t, "the id", again.header.Get("Webhook-Id"), first.header.Get("Webhook-Id"))
	a.waitForField(id, "attempts.#.status", "[500,202]")

	g.Stop()
	g.Start()
	a.progress(id, "PLAN_CREATED").want(t, 200, "status", "ok")
	want(t, a.finish(id, success), "status", "completed", types, list("TASK_STARTED PLAN_CREATED TASK_COMPLETED RUN_SCORED"))
	expect.Equal(t, "posts after delivery", len(a.posts), 0)
}

func TestCertificates(t *testing.T) {
	posts := make(chan dispatch, 10)
	s := server(t, posts, statuses(202))
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	settings := client.Agent{ID: "a", Runtime: "webhook", WebhookURL: s.URL}
	a := start(t, quickRetries).create(settings)
	a.waitForEnd(a.submit("x"), "status", "failed", "error", "~certificate", "attempts.#", 1, "credit", nil)
	expect.Equal(t, "posts", len(posts), 0)

	g := &fixture{reinstest.New(t, "webhooks: {allow_private: true, ca_file: ca.pem}"), t}
	for _, content := range [][]byte{nil, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw})} {
		_, stderr, exit := g.CLI("serve") // the file is missing, and then empty
		expect.Equal(t, stderr, exit != 0 && strings.Contains(stderr, "ca_file"), true)
		expect.Must(0, os.WriteFile(filepath.Join(g.Dir, "ca.pem"), content, 0o600))
	}
	g.Start()
	g.create(settings).submitDelivered("x")
}

func TestAWebhookAgentAnswersOnTheWebSocket(t *testing.T) {
	a := start(t, "").pushAgent("a", statuses(202))
	c := a.Dial("")
	request := c.Send("agent", `{"idempotencyKey":"turn-1","sessionKey":"agent:a:main","message":"hello"}`)
	want(t, a.next().Result, "task_id", "turn-1", "task", "hello")
	want(t, a.finish("turn-1", success, `"output":"Hello there"`), "credit.breakdown.completedTasks", 1)
	want(t, c.Final(request), "ok", true, "payload.status", "ok", "payload.result.payloads.0.text", "Hello there")
}
