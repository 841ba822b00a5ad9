package address

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"reins/internal/testkit/expect"
)

// scriptedProxy is a connection to an upstream proxy that gives a fixed answer.
type scriptedProxy struct {
	net.Conn
	answer io.Reader
	asked  bytes.Buffer
}

func (p *scriptedProxy) Read(b []byte) (int, error)  { return p.answer.Read(b) }
func (p *scriptedProxy) Write(b []byte) (int, error) { return p.asked.Write(b) }

var proxied = Guard{Proxy: &url.URL{Scheme: "http", User: url.UserPassword("me", "pw"), Host: "proxy.test"}}

func TestUpstreamProxysAnswer(t *testing.T) {
	for answer, want := range map[string]string{
		"HTTP/1.1 200 OK\r\n\r\n":                      "",
		"HTTP/1.0 204 OK\nVia: a\n\n":                  "",
		"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n": "",
		"HTTP/1.1 407 Who\r\n\r\n":                     "check the user and password",
		"HTTP/1.1 403 No\r\n\r\n":                      "fetch.proxy answered 403",
		"":                                             "read the answer of fetch.proxy",
		"HTTP/1.1 200 OK\r\nA: " + strings.Repeat("a", maxHeaderBytes) + "\r\n\r\n": "read the answer of fetch.proxy",
	} {
		conn := &scriptedProxy{answer: strings.NewReader(answer + "greeting")}
		err := proxied.askProxy(conn, "example.com:22")
		expect.Contains(t, conn.asked.String(), "CONNECT example.com:22 HTTP/1.1\r\n", "Proxy-Authorization: Basic bWU6cHc=\r\n")
		if want != "" {
			expect.Contains(t, err.Error(), want)
			continue
		}
		expect.OK(t, err)
		expect.Equal(t, "the server's first bytes", string(expect.Must(io.ReadAll(conn))), "greeting")
	}
}

// The tunnel begins right after the blank line that ends a successful answer.
func FuzzUpstreamProxysAnswer(f *testing.F) {
	f.Add("HTTP/1.1 200 OK\r\nA: b\r\n c\r\n\r\n\r\ngreeting")
	f.Add("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n")
	f.Add("HTTP/1.1 502 No\r\n\r\n")
	f.Fuzz(func(t *testing.T, answer string) {
		rest := strings.NewReader(answer)
		if proxied.askProxy(&scriptedProxy{answer: rest}, "example.com:22") != nil {
			return
		}
		head := strings.ReplaceAll(answer[:len(answer)-rest.Len()], "\r\n", "\n")
		expect.Equal(t, "the first blank line", strings.Index(head, "\n\n"), len(head)-2)
		expect.Contains(t, head, " 2")
	})
}

func TestAProxiedHostIsJudgedIfItResolves(t *testing.T) {
	g := proxied
	g.Resolve = func(_ context.Context, host string) ([]netip.Addr, error) {
		if host == "inside.test" {
			return []netip.Addr{netip.MustParseAddr("203.0.113.1"), netip.MustParseAddr("127.0.0.1")}, nil
		}
		return nil, &net.DNSError{IsNotFound: true}
	}
	expect.OK(t, g.checkProxied(t.Context(), "outside.test"))
	expect.Equal(t, "refused", errors.Is(g.checkProxied(t.Context(), "inside.test"), ErrRefused), true)
}
