// Package webhook tests webhook and pull agents, the examples and the credit
// score, on the built binary.
package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"reins/client"
	"reins/internal/core/run"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

func TestMain(m *testing.M) { reinstest.Main(m) }

type fixture struct {
	*reinstest.Gateway
	t *testing.T
}

// start marks the test as parallel, and returns a running gateway that may post to loopback.
// webhooks holds further members of the config's webhooks mapping.
func start(t *testing.T, webhooks string, yaml ...string) *fixture {
	t.Helper()
	t.Parallel()
	return &fixture{reinstest.New(t, "webhooks: {allow_private: true, "+webhooks+"}\n"+strings.Join(yaml, "\n")).Start(), t}
}

// response is a JSON response and its HTTP status.
type response struct {
	gjson.Result
	status int
}

func (g *fixture) call(method, path, body string, header ...string) response {
	g.t.Helper()
	status, text := g.HTTP(method, path, body, header...)
	return response{gjson.Parse(text), status}
}

// want requires a status, and then checks the body with the function want.
func (a response) want(t *testing.T, status int, pairs ...any) gjson.Result {
	t.Helper()
	if a.status != status {
		t.Fatalf("got %d %.600s, want %d", a.status, a.Raw, status)
	}
	want(t, a.Result, pairs...)
	return a.Result
}

// agent is one of a gateway's agents, played by the test.
type agent struct {
	*fixture
	id, url, secret, token string
	posts                  chan dispatch
}

// dispatch is a request that an agent's server got. The first has n = 1.
type dispatch struct {
	gjson.Result
	n      int
	header http.Header
	at     time.Time
}

type reply func(http.ResponseWriter, dispatch)

// statuses replies with each status code in turn, and then repeats the last.
func statuses(codes ...int) reply {
	return func(w http.ResponseWriter, d dispatch) { w.WriteHeader(codes[min(d.n, len(codes))-1]) }
}

// server returns an unstarted server that sends each request it receives to posts.
func server(t *testing.T, posts chan dispatch, answer reply) *httptest.Server {
	var count atomic.Int64
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		d := dispatch{gjson.ParseBytes(body), int(count.Add(1)), r.Header, time.Now()}
		posts <- d
		answer(w, d)
	}))
	t.Cleanup(s.Close)
	return s
}

func serve(t *testing.T, answer reply) (url string, posts chan dispatch) {
	posts = make(chan dispatch, 1000)
	s := server(t, posts, answer)
	s.Start()
	return s.URL, posts
}

func (g *fixture) create(settings client.Agent) *agent {
	expect.Must(g.Client.CreateAgent(g.t.Context(), settings))
	a := &agent{fixture: g, id: settings.ID, url: settings.WebhookURL}
	a.rotate()
	return a
}

// pushAgent makes a webhook agent with a server of its own.
func (g *fixture) pushAgent(id string, answer reply) *agent {
	url, posts := serve(g.t, answer)
	a := g.create(client.Agent{ID: id, Runtime: "webhook", WebhookURL: url})
	a.posts = posts
	return a
}

func (g *fixture) pullAgent(id string) *agent {
	return g.create(client.Agent{ID: id, Runtime: "local"})
}

func (a *agent) rotate() {
	s := expect.Must(a.Client.RotateSecret(a.t.Context(), a.id))
	a.secret, a.token = s.Secret, s.ConnectToken
}

// api calls one of the operator's routes for the agent.
func (a *agent) api(method, path, body string, header ...string) response {
	a.t.Helper()
	return a.call(method, "/api/agents/"+a.id+path, body, header...)
}

// submit returns the id of a new task. more is further members of the request.
func (a *agent) submit(task string, more ...string) string {
	a.t.Helper()
	return a.api("POST", "/tasks", object(`"task":`+quote(task), more...)).want(a.t, 200).Get("taskId").Str
}

// submitDelivered submits a task, and waits until the gateway has recorded its delivery.
func (a *agent) submitDelivered(task string, more ...string) string {
	a.t.Helper()
	id := a.submit(task, more...)
	a.waitForField(id, "attempts.#(delivered==true).status", "202")
	return id
}

func (a *agent) next() dispatch {
	a.t.Helper()
	return receive(a.t, a.posts)
}

func receive[T any](t *testing.T, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(time.Minute):
		t.Fatal("nothing came")
	}
	return v
}

func (a *agent) task(id string) gjson.Result {
	a.t.Helper()
	return a.api("GET", "/tasks/"+id, "").want(a.t, 200)
}

func (a *agent) waitForField(id, path, value string) {
	a.t.Helper()
	reinstest.Until(a.t, path+" is "+value, func() bool { return a.task(id).Get(path).String() == value })
}

// waitForEnd waits for a task to end, and then checks it with want.
func (a *agent) waitForEnd(id string, pairs ...any) gjson.Result {
	a.t.Helper()
	expect.Must(a.Client.Wait(a.t.Context(), id))
	task := a.task(id)
	want(a.t, task, pairs...)
	return task
}

// send posts as the agent does: with its secret, and no token.
func (a *agent) send(path, body string) response {
	a.t.Helper()
	return a.call("POST", path, body, "Authorization", "", "X-Runtime-Secret", a.secret)
}

const (
	callbackPath = "/api/runtime/callback"
	progressPath = "/api/runtime/progress"
	pollPath     = "/api/worker/poll"

	success = `"success":true`
	// types is the path of a task's event types.
	types = "events.#.event_type"
)

func (a *agent) callback(id string, members ...string) response {
	a.t.Helper()
	return a.send(callbackPath, object(`"task_id":`+quote(id), members...))
}

func (a *agent) progress(id, kind string, members ...string) response {
	a.t.Helper()
	return a.send(progressPath, object(`"task_id":`+quote(id), `"event":`+object(`"event_type":`+quote(kind), members...)))
}

// finish calls back, and returns the task when it has ended.
func (a *agent) finish(id string, members ...string) gjson.Result {
	a.t.Helper()
	a.callback(id, members...).want(a.t, 200, "status", "ok")
	return a.waitForEnd(id)
}

// cli runs a command that must exit with a status, and returns what it printed.
func (g *fixture) cli(status int, args ...string) (stdout, stderr string) {
	g.t.Helper()
	stdout, stderr, exit := g.CLI(args...)
	if exit != status {
		g.t.Fatalf("reins %q exited with %d, want %d: %s%s", args, exit, status, stdout, stderr)
	}
	return stdout, stderr
}

func signature(secret, id, timestamp, body string) string {
	mac := hmac.New(sha256.New, expect.Must(base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))))
	mac.Write([]byte(id + "." + timestamp + "." + body))
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func (d dispatch) signedWith(secret string) bool {
	return d.header.Get("Webhook-Signature") == signature(secret, d.header.Get("Webhook-Id"), d.header.Get("Webhook-Timestamp"), d.Raw)
}

func object(first string, more ...string) string {
	return "{" + strings.Join(append([]string{first}, more...), ",") + "}"
}

func quote(text string) string { return string(run.JSON(text)) }

// list returns the words of a text as a JSON array.
func list(words string) string { return string(run.JSON(strings.Fields(words))) }

func b64(data string) string { return base64.StdEncoding.EncodeToString([]byte(data)) }

// want checks a document against pairs of a path and its value. nil matches null, and a value that
// starts with ~ matches a substring.
func want(t *testing.T, doc gjson.Result, pairs ...any) {
	t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		got, value := doc.Get(pair[0].(string)), fmt.Sprint(pair[1])
		ok := got.String() == value
		if part, isPart := strings.CutPrefix(value, "~"); isPart {
			ok = strings.Contains(got.String(), part)
		} else if pair[1] == nil {
			ok = got.Raw == "null"
		}
		if !ok {
			t.Errorf("%s: got %.400s, want %.400s in %.1500s", pair[0], got.Raw, value, doc.Raw)
		}
	}
}
