package runner

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"sync"
	"testing"

	"github.com/coder/websocket"

	"reins/internal/testkit/reinstest"
)

// interceptor returns the messages to forward in place of one message, and may block. A nil entry
// makes the proxy send a partial message and drop the connection.
type interceptor func(fromRunner bool, message []byte) [][]byte

// proxy stands between a runner and its gateway.
type proxy struct {
	URL string
	// sent is all that runners have sent, unmasked.
	sent reinstest.Output

	mu        sync.Mutex
	intercept interceptor
}

func (p *proxy) set(m interceptor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.intercept = m
}

// useProxy has the machine dial a proxy.
func (m *machine) useProxy(intercept interceptor) *proxy {
	p := newProxy(m.t, m.url, intercept)
	m.url = p.URL
	return p
}

func newProxy(t *testing.T, gateway string, intercept interceptor) *proxy {
	p := &proxy{intercept: intercept}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, _ := httputil.DumpRequest(r, true)
		_, _ = p.sent.Write(request)
		up, _, err := websocket.Dial(t.Context(), gateway+r.URL.Path, nil)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer func() { _ = up.CloseNow() }()
		down, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		defer func() { _ = down.CloseNow() }()
		ended := make(chan bool, 2)
		go func() { ended <- p.pass(t.Context(), down, up, true) }()
		go func() { ended <- p.pass(t.Context(), up, down, false) }()
		<-ended
	}))
	t.Cleanup(server.Close)
	p.URL = server.URL
	return p
}

func (p *proxy) pass(ctx context.Context, from, to *websocket.Conn, fromRunner bool) bool {
	from.SetReadLimit(-1)
	for {
		kind, message, err := from.Read(ctx)
		if err != nil {
			return false
		} else if fromRunner {
			_, _ = p.sent.Write(message)
		}
		p.mu.Lock()
		intercept := p.intercept
		passed := [][]byte{message}
		p.mu.Unlock()
		if intercept != nil {
			passed = intercept(fromRunner, message)
		}
		for _, m := range passed {
			if m == nil {
				if w, err := to.Writer(ctx, kind); err == nil {
					_, _ = w.Write(append(message[:len(message)/2], make([]byte, 8<<10)...)) // more than is buffered
				}
				return false
			} else if to.Write(ctx, kind, m) != nil {
				return false
			}
		}
	}
}

func cut(bool, []byte) [][]byte { return [][]byte{nil} }
