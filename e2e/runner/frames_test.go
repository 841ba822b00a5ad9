package runner

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"

	"reins/client"
	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

// peer is one side of a link, written from docs/runner-protocol.md alone.
type peer struct {
	t                     *testing.T
	ws                    *websocket.Conn
	key                   ed25519.PrivateKey
	side, binding, tenant string
	n, seq                int
	hello                 gjson.Result // the payload of the other side's register frame
	moreRuns              bool         // the moreRuns field of this side's register
}

func newKey() ed25519.PrivateKey {
	_, key, _ := ed25519.GenerateKey(nil)
	return key
}

func (p *peer) publicKey() string { return base64.StdEncoding.EncodeToString(p.key[32:]) }

func (p *peer) sign(body string) []byte {
	signature := ed25519.Sign(p.key, []byte("reins-link-2\n"+p.side+"\n"+p.binding+"\n"+body))
	return []byte(base64.StdEncoding.EncodeToString(signature) + "\n" + body)
}

// frame returns the peer's next signed frame, with the given fields.
func (p *peer) frame(kind, fields string) []byte {
	p.n++
	return p.sign(fmt.Sprintf(`{"type":%q,"n":%d,"msgId":"m%[2]d","tenantId":%[3]q,%[4]s}`, kind, p.n, p.tenant, fields))
}

func (p *peer) write(message []byte) { _ = p.ws.Write(p.t.Context(), websocket.MessageText, message) }

// expect returns the next frame of a type, or nothing if the connection ends first.
func (p *peer) expect(kind string) gjson.Result {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), 30*time.Second) // less than three heartbeats
	defer cancel()
	for {
		_, message, err := p.ws.Read(ctx)
		expect.OK(p.t, ctx.Err())
		if _, body, _ := bytes.Cut(message, []byte("\n")); err != nil || gjson.GetBytes(body, "type").Str == kind {
			return gjson.ParseBytes(body)
		}
	}
}

func (g *gateway) dial(key ed25519.PrivateKey) *peer {
	g.t.Helper()
	ws, _, err := websocket.Dial(g.t.Context(), g.URL+"/link", nil)
	expect.OK(g.t, err)
	g.t.Cleanup(func() { _ = ws.CloseNow() })
	return &peer{t: g.t, ws: ws, key: key, side: "runner"}
}

func (p *peer) register(token string, protocol int) []byte {
	return p.registerWith(token, protocol, `["contract.v2.1","guard","telepathy"]`)
}

func (p *peer) registerWith(token string, protocol int, capabilities string) []byte {
	return p.frame("register", fmt.Sprintf(`"payload":{"protocol":%d,"publicKey":%q,"nonce":%q,"token":%q,"capabilities":%s,"agents":["main"],"firstSeq":1,"moreRuns":%t}`,
		protocol, p.publicKey(), rand.Text(), token, capabilities, p.moreRuns))
}

// join connects as a runner, and completes the handshake.
func (g *gateway) join(key ed25519.PrivateKey, token string) *peer {
	g.t.Helper()
	return g.dial(key).handshake(token)
}

func (p *peer) handshake(token string) *peer {
	p.t.Helper()
	p.write(p.register(token, 2))
	ready := p.expect("ready")
	expect.Equal(p.t, "capabilities", ready.Get("payload.capabilities").Raw, `["contract.v2.1","guard"]`)
	p.binding = ready.Get("payload.sessionId").Str
	p.tenant = ready.Get("tenantId").Str
	p.seq = int(ready.Get("payload.peerLastSeq").Int())
	p.write(p.frame("heartbeat", `"payload":{}`))
	return p
}

// report sends the next report, and returns the reason if the gateway rejects it.
func (p *peer) report(agent, id, kind, payload string) string {
	p.t.Helper()
	p.seq++
	p.write(p.frame(kind, fmt.Sprintf(`"seq":%d,"workspaceId":%q,"runId":%q,"payload":%s`, p.seq, agent, id, payload)))
	ack := p.expect("ack")
	expect.Equal(p.t, "acknowledged", int(ack.Get("ack").Int()), p.seq)
	return ack.Get("payload.rejected").Str
}

const done = `{"state":"succeeded","shared":true,"output":"done"}`

func TestARunnerSpeaksOnlyForItsOwnRuns(t *testing.T) {
	t.Parallel()
	model := modeltest.New(t, hangingModel)
	g := newGateway(t, reinstest.ModelConfig("anthropic", model.URL)+"agents: {main: {runner: one}, second: {runner: two}, here: {model: test}}")
	one, two := g.join(newKey(), g.invite("one")), g.join(newKey(), g.invite("two"))
	mine := g.submit("main", "hello")
	theirs := g.submit("second", "hello")
	local := g.submit("here", "hello")
	expect.Equal(t, "the assignment", one.expect("assign").Get("[runId,workspaceId,payload.message]").Raw, fmt.Sprintf(`[%q,"main","hello"]`, mine))
	two.expect("assign")

	for agent, id := range map[string]string{"second": theirs, "here": local, "main": theirs, "other": mine, "": "no such run"} {
		expect.Equal(t, agent+"'s result", one.report(agent, id, "job.result", done), "not_assigned")
	}
	one.write(one.frame("policy.check", fmt.Sprintf(`"runId":%q,"payload":{"actionType":"READ_FILE"}`, theirs)))
	expect.Equal(t, "a check", one.expect("policy.decision").Get("payload.decision").Str, "deny")
	for _, c := range [][2]string{
		{"job.event", `{"state":"dancing"}`}, {"usage", `{"usage":{"cost_usd":-5}}`}, {"news", `{}`}, {"approval.request", `[]`},
		{"audit.event", `{"kind":"approval","decision":"approved"}`}, {"event", `{"stream":"lifecycle","data":{"phase":"end"}}`},
	} {
		expect.Equal(t, c[0], one.report("main", mine, c[0], c[1]), "invalid")
	}
	expect.Equal(t, "progress", one.report("main", mine, "job.event", `{"state":"running","phase":"plan","path":"`+marker+`"}`), "")
	one.seq--
	expect.Equal(t, "a repeat", one.report("main", mine, "job.event", `{"state":"running","phase":"plan"}`), "")
	expect.Equal(t, "its own result", one.report("main", mine, "job.result", done), "")
	expect.Equal(t, "outcome", outcome(g.waitForEnd(mine)), "succeeded: done")
	expect.Equal(t, "a second result", one.report("main", mine, "job.result", `{"state":"failed"}`), "not_assigned")
	expect.Equal(t, "events", strings.Count(g.events(mine), `"plan"`), 1)
	expect.Equal(t, "the others", fmt.Sprint(g.get(theirs).State, g.get(local).State), fmt.Sprint(client.Running, client.Running))
	expect.Lacks(t, onDisk(t, g.Dir), marker)
}

// corruptions each return an invalid version of the peer's next frame.
var corruptions = map[string]func(p *peer, kind, fields string) []byte{
	"unsigned":        func(p *peer, kind, fields string) []byte { return p.frame(kind, fields)[89:] },
	"altered":         func(p *peer, kind, fields string) []byte { return append(p.frame(kind, fields), ' ') },
	"another key":     frameAfter(func(p *peer) { p.key = newKey() }),
	"another session": frameAfter(func(p *peer) { p.binding += "x" }),
	"another tenant":  frameAfter(func(p *peer) { p.tenant += "x" }),
	"replayed":        frameAfter(func(p *peer) { p.n-- }),
	"early":           frameAfter(func(p *peer) { p.n++ }),
	"malformed":       func(p *peer, kind, fields string) []byte { return p.frame(kind, fields+",") },
	"reflected":       frameAfter(func(p *peer) { p.side = map[string]string{"runner": "gateway", "gateway": "runner"}[p.side] }),
	"oversize": func(p *peer, kind, fields string) []byte {
		return p.frame(kind, fields+`,"pad":"`+strings.Repeat("x", map[string]int{"runner": 8 << 20, "gateway": 48 << 20}[p.side])+`"`)
	},
}

// frameAfter returns a corruption that changes the peer's state, and then makes an ordinary frame.
func frameAfter(change func(*peer)) func(p *peer, kind, fields string) []byte {
	return func(p *peer, kind, fields string) []byte {
		change(p)
		return p.frame(kind, fields)
	}
}

func TestTheGatewayRefusesABadFrame(t *testing.T) {
	t.Parallel()
	g := newGateway(t, "agents: {main: {runner: box}}")
	key := newKey()
	g.join(key, g.invite("box"))
	id := g.submit("main", "hello")
	for name, corrupt := range corruptions {
		p := g.join(key, "")
		p.expect("assign")
		p.write(corrupt(p, "job.result", fmt.Sprintf(`"seq":1,"workspaceId":"main","runId":%q,"payload":{"state":"failed"}`, id)))
		expect.Equal(t, name+" is answered", p.expect("ack").Exists(), false)
	}
	p := g.join(key, "")
	p.write(p.frame("job.result", fmt.Sprintf(`"seq":2,"workspaceId":"main","runId":%q,"payload":{"state":"failed"}`, id)))
	expect.Equal(t, "a report after a gap is answered", p.expect("ack").Exists(), false)

	// Replaying a recorded register frame does not take over the runner's connection.
	p = g.join(key, "")
	p.expect("assign")
	recorded := g.dial(key)
	recorded.write(recorded.register("", 2))
	recorded.expect("ready")
	recorded.binding = p.binding
	recorded.write(recorded.frame("heartbeat", `"payload":{}`))
	expect.Equal(t, "a recording is given the run", recorded.expect("assign").Exists(), false)

	old, unknown := g.dial(key), g.dial(newKey())
	old.write(old.register("", 1))
	expect.Contains(t, old.expect("refused").Raw, "update the runner")
	unguarded := g.dial(key)
	unguarded.write(unguarded.registerWith("", 2, `["contract.v2.1","policy.check","model.keys"]`))
	expect.Contains(t, unguarded.expect("refused").Raw, "too old", "update the runner")
	unknown.write(unknown.register("", 2))
	expect.Contains(t, unknown.expect("refused").Raw, "does not know this runner")

	expect.Equal(t, "a good result", p.report("main", id, "job.result", done), "")
	expect.Equal(t, "outcome", outcome(g.waitForEnd(id)), "succeeded: done")
}

// fakeGateway starts a runner against a fake gateway. accept completes the handshake of the
// runner's next connection, with a window of two.
func fakeGateway(t *testing.T, yaml string) (m *machine, accept func() *peer) {
	t.Helper()
	return fakeGatewayWith(t, yaml, `["contract.v2.1","guard"]`)
}

func fakeGatewayWith(t *testing.T, yaml, capabilities string) (m *machine, accept func() *peer) {
	t.Helper()
	key := newKey()
	dialled := make(chan *websocket.Conn, 100)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if ws, err := websocket.Accept(w, r, nil); err == nil {
			ws.SetReadLimit(512 << 10)
			dialled <- ws
		}
	}))
	t.Cleanup(server.Close)
	accept = func() *peer {
		p := &peer{t: t, key: key, side: "gateway", tenant: "tenant"}
		for p.binding == "" {
			p.ws = next(t, dialled)
			p.hello = p.expect("register").Get("payload")
			p.binding = p.hello.Get("nonce").Str
		}
		t.Cleanup(func() { _ = p.ws.CloseNow() })
		session := rand.Text()
		p.write(p.frame("ready", fmt.Sprintf(`"payload":{"protocol":2,"publicKey":%q,"sessionId":%q,"capabilities":%s,"limits":{"window":2,"heartbeatMs":15000}}`, p.publicKey(), session, capabilities)))
		p.binding = session
		return p
	}
	return newMachine(t, server.URL, "reins_join_x."+base64.RawURLEncoding.EncodeToString(key[32:]), yaml).start(), accept
}

func assign(id string) string {
	return fmt.Sprintf(`"workspaceId":"main","runId":%q,"payload":{"sessionId":"s","message":"hello","options":{"terms":{"allowance_usd":1}}}`, id)
}

func TestTheRunnerWaitsForAnOldGatewayToBeUpdated(t *testing.T) {
	t.Parallel()
	m, accept := fakeGatewayWith(t, "agents: {main: {}}", `["contract.v2.1"]`)
	for range 2 {
		expect.Equal(t, "the handshake is finished", accept().expect("heartbeat").Exists(), false)
	}
	m.waitForLog("update the gateway")
}

func TestTheRunnerRefusesABadFrame(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	model := modeltest.New(t, func(modeltest.Request) modeltest.Turn {
		calls.Add(1)
		return modeltest.Turn{Text: "hello"}
	})
	m, accept := fakeGateway(t, "share: full\n"+reinstest.ModelConfig("anthropic", model.URL)+"agents: {main: {model: test}}")
	tried := 0
	for name, corrupt := range corruptions {
		tried++
		if tried%4 == 0 { // restart the runner to reset its reconnect backoff
			m.kill()
			m.start()
		}
		p := accept()
		p.write(corrupt(p, "assign", assign("bad")))
		expect.Equal(t, name+" is accepted", p.expect("accepted").Exists(), false)
	}

	p := accept()
	for _, kind := range []string{"approval.decision", "policy.decision", "model.key", "cancel", "news"} {
		p.write(p.frame(kind, `"runId":"none","payload":[1]`))
	}
	p.write(p.frame("model.key", `"payload":{"op":"set","key":"k","endpoint":"https://models.invalid"}`))
	p.write(p.frame("assign", assign("good")))
	p.write(p.frame("assign", assign("good")))
	expect.Equal(t, "accepted", p.expect("accepted").Get("[runId,seq]").Raw, `["good",1]`)
	m.waitForRecord("good", "succeeded")
	// With a window of two, only two reports have been sent, and neither is the result.
	p.write([]byte("enough"))
	expect.Equal(t, "a result beyond the window", p.expect("job.result").Exists(), false)
	p = accept()
	expect.Equal(t, "sent again", p.expect("accepted").Get("seq").Int(), 1)
	p.write(p.frame("heartbeat", `"ack":2`))
	expect.Contains(t, p.expect("job.result").Raw, `"output":"hello"`)
	expect.Equal(t, "model calls", calls.Load(), 1)
}
