package egress

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"reins/internal/core/run"
)

// heldBodyBytes is how much of a body is read before any of it is sent.
const heldBodyBytes = 256 << 10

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

	req := Request{Host: d.String(), URL: target}
	swap, err := c.prepareSecrets(r, &req)
	if err == nil {
		err = cmp.Or(c.Network.Addresses.CheckHost(d.name), holdBody(r))
	}
	if err != nil {
		fail(w, r, err)
		return
	}
	for _, method := range methodsOf(r) {
		req.Method = method
		req.Reading = (method == http.MethodGet || method == http.MethodHead) && r.ContentLength == 0 && r.Header.Get("Upgrade") == ""
		if err := c.Policy.Authorize(ctx, req); err != nil {
			c.refuse(w, http.StatusForbidden, what, err)
			return
		}
	}
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, err error) {
		if errors.Is(err, context.Canceled) {
			fail(w, r, err)
			return
		}
		text := swap.scrubber().text(err.Error()) // it may quote a malformed response
		if _, untrusted := errors.AsType[x509.UnknownAuthorityError](err); untrusted {
			text += ": the operator can add its authority with fetch.ca_file"
		}
		c.refuse(w, statusOf(err), what, errors.New(text))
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
			upgrade := upgradedBody{countingBody{server, &traffic.Received}, countingWriter{server, &traffic.Sent}}
			if len(c.Secrets) > 0 && isWebSocket(resp.Header) {
				upgrade.Writer = checkMessages(ctx, upgrade.Writer, func(err error) {
					c.noteRefusal("the WebSocket to "+d.String(), err)
					_ = server.Close()
				})
			}
			resp.Body = upgrade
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

// methodsOf returns each method that the server may act on: the request's own, and any that a header
// puts in its place.
func methodsOf(r *http.Request) []string {
	methods := []string{strings.ToUpper(r.Method)}
	for _, name := range []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"} {
		for _, value := range r.Header.Values(name) {
			if method := strings.ToUpper(run.OneLine(value, 32)); method != "" && !slices.Contains(methods, method) {
				methods = append(methods, method)
			}
		}
	}
	return methods
}

// holdBody reads the start of a body, so that a placeholder in it is refused before anybody is asked.
// The server also notices only after a body that its client has hung up, and a request that was given
// up while it waited for a person must not be sent.
func holdBody(r *http.Request) error {
	if r.ContentLength <= 0 { // a body of unknown length may wait for the response
		return nil
	}
	start, err := io.ReadAll(io.LimitReader(r.Body, heldBodyBytes))
	r.Body = readCloser{io.MultiReader(bytes.NewReader(start), r.Body), r.Body}
	return err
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
