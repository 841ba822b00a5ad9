package egress

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
)

// forward judges one HTTP request, sends it on, and copies the response back.
func (c *Client) forward(w http.ResponseWriter, r *http.Request, d destination, scheme string) {
	ctx, done := c.during(r.Context())
	defer done()
	r = r.WithContext(ctx)
	target := &url.URL{Scheme: scheme, Host: d.address(), Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery}
	target.Host = strings.TrimSuffix(target.Host, map[string]string{"http": ":80", "https": ":443"}[scheme])
	what := "the request to " + d.String()
	fail := func(w http.ResponseWriter, _ *http.Request, err error) { c.refuse(w, statusOf(err), what, err) }
	proxy := httputil.ReverseProxy{ErrorHandler: fail, ErrorLog: discardLog, BufferPool: &buffers}

	if server := c.ownServer(d); server != nil {
		defer func() { _ = server.Close() }()
		proxy.Transport = &http.Transport{
			DisableKeepAlives: true, DisableCompression: true, DialContext: func(context.Context, string, string) (net.Conn, error) { return server, nil },
		}
		proxy.Rewrite = func(pr *httputil.ProxyRequest) { pr.Out.URL = target }
		proxy.ServeHTTP(w, r)
		return
	}

	req := Request{Host: d.String(), Method: methodOf(r), URL: target}
	req.Reading = (req.Method == http.MethodGet || req.Method == http.MethodHead) && r.ContentLength == 0 && r.Header.Get("Upgrade") == ""
	swap, err := c.prepareSecrets(r, &req)
	if err := cmp.Or(err, c.Network.Addresses.CheckHost(d.name)); err != nil {
		fail(w, r, err)
		return
	}
	if err := c.Policy.Authorize(ctx, req); err != nil {
		c.refuse(w, http.StatusForbidden, what, err)
		return
	}
	traffic := c.Policy.Traffic(req.Host)
	proxy.Transport = c.Network.transport()
	proxy.Rewrite = func(pr *httputil.ProxyRequest) {
		out := pr.Out
		out.URL = new(*target)
		out.Host = ""
		swap.apply(out)
		traffic.Sent.Add(int64(len(out.URL.RequestURI())) + headerSize(out.Header))
		if out.Body != nil {
			out.Body = countingBody{out.Body, &traffic.Sent}
		}
	}
	proxy.ModifyResponse = func(resp *http.Response) error {
		traffic.Received.Add(headerSize(resp.Header))
		if server, upgraded := resp.Body.(io.ReadWriteCloser); upgraded && resp.StatusCode == http.StatusSwitchingProtocols {
			resp.Body = upgradedBody{countingBody{server, &traffic.Received}, countingWriter{server, &traffic.Sent}}
		} else {
			resp.Body = countingBody{resp.Body, &traffic.Received}
		}
		if to, err := resp.Location(); err == nil && resp.StatusCode/100 == 3 {
			c.Policy.Redirected(req, to)
		}
		return swap.scrub(resp)
	}
	proxy.ServeHTTP(finalOnly{w}, r)
}

// methodOf returns the method that the server may act on, which a header can override.
func methodOf(r *http.Request) string {
	for _, name := range []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"} {
		if method := strings.ToUpper(r.Header.Get(name)); method != "" && method != http.MethodGet && method != http.MethodHead {
			return http.MethodPost
		}
	}
	return r.Method
}

// finalOnly drops informational responses, whose headers would pass without being scrubbed.
type finalOnly struct{ http.ResponseWriter }

func (w finalOnly) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w finalOnly) WriteHeader(status int) {
	if status >= http.StatusOK {
		w.ResponseWriter.WriteHeader(status)
	}
}

func headerSize(h http.Header) (n int64) {
	for name, values := range h {
		for _, value := range values {
			n += int64(len(name) + len(": ") + len(value) + len("\r\n"))
		}
	}
	return n
}

type countingBody struct {
	io.ReadCloser
	count *atomic.Int64
}

func (b countingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.count.Add(int64(n))
	return n, err
}

// upgradedBody is the server's end of a connection that has changed protocol, as to a WebSocket.
type upgradedBody struct {
	io.ReadCloser
	io.Writer
}

const bufferBytes = 32 << 10

// bufferPool implements httputil.BufferPool.
type bufferPool struct{ pool sync.Pool }

var buffers bufferPool

func (b *bufferPool) Get() []byte {
	if buffer, ok := b.pool.Get().(*[bufferBytes]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferBytes)
}

func (b *bufferPool) Put(buffer []byte) { b.pool.Put((*[bufferBytes]byte)(buffer)) }
