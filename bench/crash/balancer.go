package crash

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"sync"
	"sync/atomic"
	"time"
)

const probeEvery = 200 * time.Millisecond

// balancer passes each request to the next healthy node, and never retries. Like any load balancer
// it notices a paused node late, so the node resumes with requests that clients have already
// retried elsewhere.
func (h *harness) balancer(ctx context.Context) http.Handler {
	var proxies []http.Handler
	transport := h.transport()
	buffers := &bufferPool{}
	for _, n := range h.nodes {
		proxies = append(proxies, &httputil.ReverseProxy{
			Rewrite: func(p *httputil.ProxyRequest) {
				p.Out.URL.Scheme = "http"
				p.Out.URL.Host = n.address
			},
			Transport: transport, BufferPool: buffers, ErrorLog: log.New(io.Discard, "", 0),
		})
		h.tasks.Go(func() {
			for sleep(ctx, probeEvery) {
				n.healthy.Store(h.probe(ctx, n, "/healthz"))
			}
		})
	}
	var turn atomic.Uint32
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		first := int(turn.Add(1))
		for step := range h.nodes {
			if i := (first + step) % len(h.nodes); h.nodes[i].healthy.Load() {
				proxies[i].ServeHTTP(w, req)
				return
			}
		}
		w.WriteHeader(http.StatusServiceUnavailable)
	})
}

type buffer [8 << 10]byte

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Put(b []byte) { p.pool.Put((*buffer)(b)) }

func (p *bufferPool) Get() []byte {
	if b, ok := p.pool.Get().(*buffer); ok {
		return b[:]
	}
	return new(buffer)[:]
}
