package address

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"
)

// Tunnel opens a TCP connection to an allowed host and port, through the upstream proxy if there is one.
func (g Guard) Tunnel(ctx context.Context, target string) (net.Conn, error) {
	if g.Proxy == nil {
		return g.dial(ctx, "tcp", target)
	}
	host, _, err := net.SplitHostPort(target)
	if err == nil {
		err = g.checkProxied(ctx, host)
	}
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout+handshakeTimeout)
	defer cancel()
	port := cmp.Or(g.Proxy.Port(), map[string]string{"http": "80", "https": "443"}[g.Proxy.Scheme])
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(g.Proxy.Hostname(), port))
	if err != nil {
		return nil, fmt.Errorf("reach fetch.proxy: %w", err)
	}
	if g.Proxy.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: g.RootCAs, ServerName: g.Proxy.Hostname()})
	}
	deadline, _ := ctx.Deadline()
	if err := cmp.Or(conn.SetDeadline(deadline), g.askProxy(conn, target), conn.SetDeadline(time.Time{})); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// askProxy asks the upstream proxy for a tunnel.
func (g Guard) askProxy(conn net.Conn, target string) error {
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{}}
	if user := g.Proxy.User; user != nil {
		password, _ := user.Password()
		req.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := req.Write(conn); err != nil {
		return err
	}
	// The server's first bytes may follow the response at once, and must stay unread.
	resp, err := http.ReadResponse(bufio.NewReader(oneByteReader{io.LimitReader(conn, maxHeaderBytes)}), req) //nolint:bodyclose // its body is the tunnel
	if err != nil {
		return fmt.Errorf("read the answer of fetch.proxy: %w", err)
	}
	return checkProxyAnswer(resp)
}

func checkProxyAnswer(resp *http.Response) error {
	switch {
	case resp.StatusCode == http.StatusProxyAuthRequired:
		return errors.New("fetch.proxy answered 407: check the user and password in its URL")
	case resp.StatusCode/100 != 2:
		return fmt.Errorf("fetch.proxy answered %d", resp.StatusCode)
	}
	return nil
}

type oneByteReader struct{ io.Reader }

func (r oneByteReader) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(1, len(p))]) }

// checkProxied judges a host that the upstream proxy will resolve for itself. Every address that the
// host has here must be allowed. A name that cannot be resolved here passes.
func (g Guard) checkProxied(ctx context.Context, host string) error {
	if err := g.CheckHost(host); err != nil {
		return err
	}
	addrs, err := g.resolve(ctx, host)
	if _, unresolved := errors.AsType[*net.DNSError](err); err != nil && !unresolved {
		return err
	}
	for _, addr := range addrs {
		if err := g.checkClass(host, classify(addr)); err != nil {
			return err
		}
	}
	return nil
}
