package egress

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"reins/internal/guard/policy"
	"reins/internal/testkit/expect"
)

// destinations has each spelling with the name that policy sees, or "" if it is refused.
var destinations = map[string]string{
	"Example.COM.:443": "example.com", "example.com": "example.com", "example.com:080": "example.com", "example.com:8443": "example.com:8443",
	"[::ffff:127.0.0.1]:81": "127.0.0.1:81", "[0:0::1]": "::1", "[::1]:81": "[::1]:81",
	"": "", ":443": "", "example.com:": "", "example.com:0": "", "example.com:65536": "", "example.com:+1": "", "example.com..": "",
	"a@example.com": "", "example.com/a": "", "bücher.example": "", "2130706433": "", "0x7f.1": "", "127.0.0.1.": "", "[::1%lo]": "",
	"*.example.com": "", strings.Repeat("a", 300): "",
}

func TestDestinations(t *testing.T) {
	for target, want := range destinations {
		expect.Equal(t, target, CanonicalHost("https", target), want)
	}
	expect.Equal(t, "another scheme", CanonicalHost("ftp", "example.com"), "")
}

func FuzzDestination(f *testing.F) {
	for target := range destinations {
		f.Add(target)
	}
	f.Fuzz(func(t *testing.T, target string) {
		d, err := parseDestination(target, "https")
		if err != nil {
			return
		}
		expect.Same(t, expect.Must(parseDestination(d.address(), "http")), d)
		expect.Equal(t, "its name for policy", CanonicalHost("https", d.String()), d.String())
		expect.Equal(t, "a rule for it matches", policy.MatchHost(d.String(), d.String()), true)
		expect.Equal(t, "a rule for another matches", policy.MatchHost("other."+d.name, d.String()), false)
	})
}

func FuzzBasic(f *testing.F) {
	for _, seed := range []string{"", "user:password", "key", "Basic =", "Bearer YTpi", "basic YTpi"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.RawStdEncoding} {
			got, ok := parseBasic(" bAsic  " + encoding.EncodeToString([]byte(text)))
			expect.Same(t, []any{got, ok}, []any{text, true})
		}
		if user, password, ok := (&http.Request{Header: http.Header{"Authorization": {text}}}).BasicAuth(); ok {
			got, _ := parseBasic(text)
			expect.Equal(t, "what net/http reads", got, user+":"+password)
		}
	})
}

func clientHello(name string) []byte {
	client, server := net.Pipe()
	defer func() { _ = server.Close() }()
	go func() { _ = tls.Client(client, &tls.Config{ServerName: name}).Handshake() }()
	record := make([]byte, 16<<10)
	return record[:expect.Must(server.Read(record))]
}

func TestHello(t *testing.T) {
	for name, ok := range map[string]bool{apiHost: true, "API.example.com": true, "127.0.0.1": true, "other.example.com": false} {
		sent := clientHello(name)
		read, err := readHello(iotest.OneByteReader(bytes.NewReader(sent)), apiHost)
		expect.Equal(t, name, err == nil && bytes.Equal(read, sent), ok)
		_, err = readHello(bytes.NewReader(sent[:len(sent)-1]), apiHost)
		expect.Contains(t, err.Error(), "cannot be read")
	}
}

func FuzzHello(f *testing.F) {
	f.Add(clientHello(apiHost))
	f.Add(clientHello("other.example.com"))
	f.Add([]byte{tlsHandshakeByte, 3, 1, 0, 0})
	f.Fuzz(func(t *testing.T, sent []byte) {
		rest := bytes.NewReader(sent)
		if read, err := readHello(rest, apiHost); err == nil {
			expect.Same(t, append(read, expect.Must(io.ReadAll(rest))...), sent)
		}
	})
}

func TestATunnelIsJudgedOnceAndCounted(t *testing.T) {
	f := start(t, hello)
	expect.Contains(t, f.do("GET", api+"/a", nil)+f.do("POST", api+"/b", nil), "200 OK", "hello")
	expect.Same(t, f.requests(), []Request{{Host: apiHost}})
	expect.Equal(t, "both directions are counted", f.traffic.Sent.Load() > 0 && f.traffic.Received.Load() > 0, true)
}

func TestARefusedNameIsNotResolved(t *testing.T) {
	f := start(t, hello)
	f.authorize = func(context.Context) error { return errors.New("a person denied this") }
	expect.Contains(t, f.do("GET", api, nil), "Forbidden")
	expect.Contains(t, f.do("GET", "http://"+apiHost, nil), "403", "a person denied this")
	expect.Contains(t, f.refusals(), "the connection to api.example.com failed: a person denied this")
	expect.Same(t, f.resolved, nil)
}

func TestAConnectionServesOnlyItsOwnHost(t *testing.T) {
	f := start(t, hello)
	conn, _ := f.connect(apiHost+":443", password)
	expect.Equal(t, "the handshake fails", tls.Client(conn, &tls.Config{ServerName: "other.example.com"}).Handshake() != nil, true)
	conn, _ = f.connect(apiHost+":80", password)
	expect.Must(io.WriteString(conn, "GET / HTTP/1.1\r\nHost: other.example.com\r\nConnection: close\r\n\r\n"))
	expect.Contains(t, expect.Must(io.ReadAll(conn)), "421")
	expect.Contains(t, f.refusals(), `names another host, "other.example.com"`, "another host than its connection")
}

func TestThePasswordEndsWithItsRun(t *testing.T) {
	f := start(t, hello)
	for _, header := range []string{"", "Proxy-Authorization: Basic cmVpbnM6\r\n", "Proxy-Authorization: Bearer key\r\n"} {
		conn, status := f.connect(apiHost+":443", header)
		expect.Equal(t, header, status, http.StatusProxyAuthRequired)
		expect.OK(t, conn.SetLinger(0), conn.Close()) // a reset, which the proxy must survive
	}
	conn, status := f.connect(apiHost+":443", password)
	expect.Equal(t, "with the password", status, http.StatusOK)
	f.endRun()
	expect.Same(t, expect.Must(io.ReadAll(conn)), []byte{})
	_, status = f.connect(apiHost+":443", password)
	expect.Equal(t, "after the run", status, http.StatusProxyAuthRequired)
}

func TestClosingAClientLeavesTheNextWithItsKey(t *testing.T) {
	f := start(t, hello)
	expect.Must(f.client.proxy.Open(t.Context(), &Client{Key: f.client.Key, Network: f.client.Network, Policy: f}))
	f.client.Close()
	expect.Contains(t, f.do("GET", api, nil), "hello")
}

func TestARequestThatWasGivenUpStopsWaiting(t *testing.T) {
	f := start(t, func(http.ResponseWriter, *http.Request) { t.Error("the request was sent") })
	steps := make(chan struct{})
	f.authorize = func(ctx context.Context) error {
		steps <- struct{}{}
		<-ctx.Done()
		steps <- struct{}{}
		return nil
	}
	conn := f.send("POST http://" + apiHost + "/ HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n" + password + "\r\nbody")
	<-steps
	expect.OK(t, conn.Close())
	<-steps
}

func TestEveryMethodOfARequestIsJudged(t *testing.T) {
	f := start(t, hello)
	judged := func(method string, body io.Reader, header ...string) (all []string) {
		f.do(method, "http://"+apiHost, body, header...)
		for _, r := range f.requests() {
			all = append(all, r.Method+map[bool]string{true: " reading"}[r.Reading])
		}
		return all
	}
	expect.Same(t, judged("HEAD", nil), []string{"HEAD reading"})
	expect.Same(t, judged("get", strings.NewReader("data")), []string{"GET"})
	expect.Same(t, judged("GET", nil, "Upgrade", "websocket"), []string{"GET"})
	expect.Same(t, judged("DELETE", nil, "X-HTTP-Method-Override", "post"), []string{"DELETE", "POST"})
	expect.Same(t, judged("GET", nil, "X-HTTP-Method", "GET", "X-HTTP-Method", "DELETE"), []string{"GET reading", "DELETE"})
}

func TestAClientsConnectionsAreLimited(t *testing.T) {
	f := start(t, hello)
	f.client.active.Add(maxActive - 1)
	_, status := f.connect(apiHost+":80", password)
	expect.Equal(t, "the last that fits", status, http.StatusOK)
	_, status = f.connect(apiHost+":443", password)
	expect.Equal(t, "one more", status, http.StatusTooManyRequests)
	expect.Contains(t, f.refusals(), "512 connections")
}

func TestAClientThatSpeaksOnlyHTTP2IsInspected(t *testing.T) {
	f := start(t, hello, token)
	f.transport().Protocols = new(http.Protocols)
	f.transport().Protocols.SetHTTP2(true)
	f.transport().TLSClientConfig.NextProtos = []string{"h2"}
	expect.Contains(t, f.do("GET", api, nil, "Authorization", placeholder), "hello")
	expect.Same(t, f.requests()[0].Secrets, []string{"TOKEN"})
}

func TestAnUnknownAuthorityIsExplained(t *testing.T) {
	f := start(t, hello, token)
	f.client.Network.transport().TLSClientConfig.RootCAs = x509.NewCertPool()
	expect.Contains(t, f.do("GET", api, nil), "502", "fetch.ca_file")

	conn, _ := f.connect(apiHost+":443", password)
	expect.Equal(t, "the handshake fails", tls.Client(conn, &tls.Config{ServerName: apiHost, RootCAs: x509.NewCertPool()}).Handshake() != nil, true)
	_, _ = io.ReadAll(conn)
	expect.Contains(t, f.refusals(), "must trust the certificates in $SSL_CERT_FILE")
}
