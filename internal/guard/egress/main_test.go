package egress

import (
	"bufio"
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"reins/internal/core/run"
	"reins/internal/guard/address"
	"reins/internal/testkit/expect"
)

const (
	value       = "real/value+7f3a9c51&0b2d"
	placeholder = PlaceholderPrefix + "abcdefghijklmnopqrstuvwxyz"
	apiHost     = "api.example.com"
	api         = "https://" + apiHost
)

var token = Secret{Name: "TOKEN", Placeholder: placeholder, AgentSecret: run.AgentSecret{Value: value, Hosts: []string{apiHost}}}

// fixture is a proxy with one client, and is that client's Policy. Every name leads to the test's own
// servers, and is never looked up.
type fixture struct {
	t       *testing.T
	client  *Client
	address string
	endRun  func()
	http    *http.Client
	// authorize, if set, decides each request.
	authorize func(context.Context) error
	traffic   Traffic

	mu       sync.Mutex
	asked    []Request
	resolved []string
}

func start(t *testing.T, handler http.HandlerFunc, secrets ...Secret) *fixture {
	t.Helper()
	secure, plain := httptest.NewUnstartedServer(handler), httptest.NewServer(handler)
	secure.Config.ErrorLog = discardLog
	secure.StartTLS()
	t.Cleanup(secure.Close)
	t.Cleanup(plain.Close)
	f := &fixture{t: t}
	guard := address.Guard{
		AllowPrivate: true, RootCAs: x509.NewCertPool(),
		Resolve: func(_ context.Context, host string) ([]netip.Addr, error) {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.resolved = append(f.resolved, host)
			return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
		},
		Dial: func(_ context.Context, network, target string) (net.Conn, error) {
			if strings.HasSuffix(target, ":80") {
				return net.Dial(network, plain.Listener.Addr().String())
			}
			return net.Dial(network, secure.Listener.Addr().String())
		},
	}
	guard.RootCAs.AddCert(secure.Certificate())
	f.client = &Client{Key: "key", Network: NewNetwork(guard, nil), Policy: f, Secrets: secrets}
	proxy := new(Proxy)
	t.Cleanup(proxy.Close)
	ctx, cancel := context.WithCancel(t.Context())
	f.endRun = cancel
	f.address = fmt.Sprint("127.0.0.1:", expect.Must(proxy.Open(ctx, f.client)))

	transport := secure.Client().Transport.(*http.Transport).Clone()
	transport.Proxy = http.ProxyURL(&url.URL{Scheme: "http", User: url.UserPassword("reins", "key"), Host: f.address})
	transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(expect.Must(proxy.AddedRoots(f.client.Network)))
	transport.DisableCompression = true
	f.http = &http.Client{Transport: transport}
	return f
}

func (f *fixture) transport() *http.Transport   { return f.http.Transport.(*http.Transport) }
func (f *fixture) Inspects(string) bool         { return false }
func (f *fixture) Redirected(Request, *url.URL) {}
func (f *fixture) Traffic(string) *Traffic      { return &f.traffic }

func (f *fixture) Authorize(ctx context.Context, r Request) error {
	f.mu.Lock()
	f.asked = append(f.asked, r)
	f.mu.Unlock()
	if f.authorize != nil {
		return f.authorize(ctx)
	}
	return nil
}

// requests returns what policy has been asked since the last call.
func (f *fixture) requests() (asked []Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	asked, f.asked = f.asked, nil
	return asked
}

// refusals closes the client, and returns what the model would be told.
func (f *fixture) refusals() string { return strings.Join(f.client.Close(), "\n") }

// do makes a request, and returns the whole response as text, or the error. header is pairs of names and values.
func (f *fixture) do(method, target string, body io.Reader, header ...string) string {
	req := expect.Must(http.NewRequestWithContext(f.t.Context(), method, target, body))
	for pair := range slices.Chunk(header, 2) {
		req.Header.Add(pair[0], pair[1])
	}
	resp, err := f.http.Do(req)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = resp.Body.Close() }()
	content, err := io.ReadAll(resp.Body)
	return fmt.Sprint(resp.Status, resp.Header, string(content), resp.Trailer, err)
}

// password is the header that has the client's key.
const password = "Proxy-Authorization: Basic cmVpbnM6a2V5\r\n"

// send writes raw text on a new connection to the proxy.
func (f *fixture) send(text string) *net.TCPConn {
	conn := expect.Must(net.Dial("tcp", f.address))
	f.t.Cleanup(func() { _ = conn.Close() })
	expect.Must(io.WriteString(conn, text))
	return conn.(*net.TCPConn)
}

// connect asks for a tunnel, and returns the status of the answer.
func (f *fixture) connect(target, header string) (*net.TCPConn, int) {
	conn := f.send("CONNECT " + target + " HTTP/1.1\r\nHost: " + target + "\r\n" + header + "\r\n")
	resp := expect.Must(http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: http.MethodConnect})) //nolint:bodyclose // its body is the tunnel
	return conn, resp.StatusCode
}

func hello(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }
