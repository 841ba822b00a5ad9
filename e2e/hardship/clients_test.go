package hardship

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"reins/client"
	"reins/internal/core/run"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

const upgrade = "GET %s HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" +
	"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"

// isDropped reads what is left of a connection, and reports whether the gateway has ended it.
func isDropped(conn net.Conn, timeout time.Duration) bool {
	_ = conn.SetReadDeadline(time.Now().Add(timeout))
	_, err := io.Copy(io.Discard, conn)
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

func TestClientsThatNeverReadAreDroppedAndCostNobodyElse(t *testing.T) {
	g := startCapped(t, "")
	long := strings.Repeat("word ", run.MaxMessageBytes/5)
	var first client.Run
	for range 4 {
		first = g.Run(client.RunRequest{Agent: "echo", Message: long})
	}
	request := func(line, body string) string {
		return fmt.Sprintf("%s HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s", line, g.Token, len(body), body)
	}
	var sockets []*reinstest.RPC
	var lists []net.Conn
	for range scaled(8, 250) {
		sockets = append(sockets, g.Dial(""))
		list := dial(t, g, request("GET /api/runs", ""))
		// Wait for the answer to begin, so that all the lists are pending, in this order, before any is read.
		expect.Must(list.Read(make([]byte, 1)))
		lists = append(lists, list)
		dial(t, g, request("GET /api/runs/"+first.ID+"/events", ""))
	}
	for range scaled(1, 250) {
		dial(t, g, request("POST /v1/chat/completions", `{"model":"echo","stream":true,"messages":[{"role":"user","content":"`+long[:60_000]+`"}]}`))
	}
	for range scaled(2, 20) {
		expect.Equal(t, "a reader's run", len(g.Run(client.RunRequest{Agent: "echo", Message: long}).Output), len("Echo: "+long))
	}
	dropped := slices.ContainsFunc(lists[:4], func(c net.Conn) bool { return isDropped(c, 5*time.Second) })
	expect.Equal(t, "the first to leave a list unread is dropped", dropped, true)
	if full {
		for _, rpc := range sockets {
			rpc.Closed()
		}
	}
	requireRunSucceeds(t, g)
	requirePeakWithinCap(t, g)
}

func TestUnauthenticatedConnectionsCannotKeepAnybodyOut(t *testing.T) {
	g := startCapped(t, "agents: {away: {runner: away}}")
	_, err := g.Client.AddRunner(t.Context(), client.RunnerRequest{Name: "away"})
	expect.OK(t, err)
	waiting, err := g.Client.Submit(t.Context(), client.RunRequest{Agent: "away", Message: "waits"})
	expect.OK(t, err)
	follower, err := g.Open("GET", "/api/runs/"+waiting.ID+"/events", "")
	expect.OK(t, err)
	defer func() { _ = follower.Body.Close() }()
	var unauthenticated []net.Conn
	for i := range scaled(2100, 9000) {
		unauthenticated = append(unauthenticated, dial(t, g, []string{
			"GET /healthz HTTP/1.1\r\nX: " + strings.Repeat("x", scaled(1, 30_000)), "", fmt.Sprintf(upgrade, "/"), fmt.Sprintf(upgrade, "/link"),
			"POST /api/runs HTTP/1.1\r\nHost: x\r\nContent-Length: 1000\r\n\r\n{",
		}[i%5]))
	}
	requireRunSucceeds(t, g)
	for i, conn := range unauthenticated[:5] {
		expect.Equal(t, fmt.Sprint("connection ", i, " is dropped"), isDropped(conn, time.Minute), true)
	}
	expect.Must(g.Client.Cancel(t.Context(), waiting.ID))
	expect.Contains(t, expect.Must(io.ReadAll(follower.Body)), "cancelled")
	expect.Equal(t, "a client that comes later", g.Dial("").Call("health", "{}").Get("ok").Bool(), true)
	requirePeakWithinCap(t, g)
}

func TestEveryLimitRefusesAndNamesItself(t *testing.T) {
	queue := scaled(20, 100_000)
	g := startCapped(t, fmt.Sprintf("limits: {queued_runs: %d}\nagents: {away: {runner: away}, pull: {runtime: local}}", queue))
	secret, err := g.Client.RotateSecret(t.Context(), "pull")
	expect.OK(t, err)
	_, err = g.Client.AddRunner(t.Context(), client.RunnerRequest{Name: "away"})
	expect.OK(t, err)
	x := func(n int) string { return strings.Repeat("x", n) }
	with := func(fields string) string { return `{"agent":"echo","message":"hi",` + fields + `}` }
	file := func(n int) string {
		return `{"data_base64":"` + base64.StdEncoding.EncodeToString(make([]byte, n)) + `"}`
	}
	for _, c := range []struct {
		path, body string
		status     int
		names      string
		header     []string
	}{
		{"/api/runs", `{"message":"` + x(1<<20+1) + `"}`, 413, "1 MiB", nil},
		{"/api/runs", with(`"attachments":[` + strings.Repeat(file(1)+",", 10) + file(1) + `]`), 413, "limit is 10", nil},
		{"/api/runs", with(`"attachments":[` + file(10<<20+1) + `]`), 413, "10 MiB", nil},
		{"/api/runs", with(`"job":{"options":` + strings.Repeat("[", scaled(65, 10<<20)) + `}`), 400, "64 deep", nil},
		{"/api/runs", with(`"job":{"options":"` + x(64<<10) + `"}`), 413, "64 KiB", nil},
		{"/api/runs", with(`"session_key":"` + x(513) + `"`), 400, "512 bytes", nil},
		{"/api/runs", with(`"label":"` + x(257) + `"`), 400, "256 bytes", nil},
		{"/api/runs", with(`"label":""`), 400, "256 bytes", []string{"Idempotency-Key", x(257)}},
		{"/api/runs", with(`"label":""`), 431, "Too Large", []string{"X", x(40 << 10)}},
		{"/api/agents", `{"id":"a","instructions":"` + x(64<<10+1) + `"}`, 400, "64 KiB", nil},
		{"/api/agents", `{"id":"a","policy":{"rules":[` + strings.Repeat("{},", 256) + `{}]}}`, 400, "256 rules", nil},
		{"/api/cron", `{"at":"1h","message":"` + x(16<<10+1) + `"}`, 0, "16 KiB", nil},
		{"/api/cron", `{"every":"59s","message":"x"}`, 400, "1m", nil},
		{"/api/runtime/progress", `{"task_id":"` + x(64<<10) + `"}`, 413, "64 KiB", []string{"X-Runtime-Secret", secret.Secret}},
		{"/v1/chat/completions", `{"model":"echo","messages":[{"role":"user","content":"` + x(1<<20+1) + `"}]}`, 413, "1 MiB", nil},
	} {
		status, refusal := g.HTTP("POST", c.path, c.body, c.header...)
		expect.Equal(t, fmt.Sprintf("%.60s gives %d", c.body, status), status == c.status || c.status == 0 && status/100 == 4, true)
		expect.Contains(t, refusal, c.names)
	}
	// A request whose Content-Length is too large is refused before its body is sent.
	for path, names := range map[string]string{"/api/runs": "25 MiB", "/v1/chat/completions": "25 MiB", "/api/runtime/callback": "12 MiB"} {
		const head = "POST %s HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\nX-Runtime-Secret: %s\r\nContent-Length: %d\r\n\r\n"
		conn := dial(t, g, fmt.Sprintf(head, path, g.Token, secret.Secret, 1<<40))
		_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
		answer, _ := io.ReadAll(conn)
		expect.Contains(t, answer, "413", names)
	}

	// Send many requests of the largest allowed size at once. Each must be accepted, or refused
	// with Retry-After.
	largest := with(`"attachments":[` + file(scaled(1<<20, 9<<20)) + "," + file(scaled(1<<20, 9<<20)) + `]`)
	var senders sync.WaitGroup
	var accepted, refused atomic.Int64
	for range scaled(3, 100) {
		senders.Go(func() {
			resp, err := g.Open("POST", "/api/runs", largest)
			switch {
			case err != nil: // the refusal came while it was still sending
				refused.Add(1)
			case resp.StatusCode == http.StatusAccepted:
				accepted.Add(1)
			case resp.StatusCode != http.StatusServiceUnavailable || resp.Header.Get("Retry-After") == "":
				t.Errorf("a large request got %s", resp.Status)
			default:
				refused.Add(1)
			}
			if err == nil {
				_ = resp.Body.Close()
			}
		})
	}
	senders.Wait()
	t.Logf("of the largest requests, %d were taken and %d put off", accepted.Load(), refused.Load())
	expect.Equal(t, "some were taken", accepted.Load() > 0, true)
	requireRunSucceeds(t, g)

	pooled := client.New(g.URL, g.Token)
	pooled.HTTP = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	var queued atomic.Int64
	for range scaled(2, 64) {
		senders.Go(func() {
			for {
				if _, err := pooled.Submit(t.Context(), client.RunRequest{Agent: "away", Message: "waits"}); err != nil {
					expect.Contains(t, err.Error(), fmt.Sprintf("limit of %d runs", queue))
					return
				}
				queued.Add(1)
			}
		})
	}
	senders.Wait()
	expect.Equal(t, "runs queued", int(queued.Load()), queue)
	requirePeakWithinCap(t, g)
}
