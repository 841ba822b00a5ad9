package address

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"
)

// Limits on a connection. The caller's context bounds the request as a whole,
// and the caller bounds the body that it reads.
const (
	maxAddresses     = 8 // tried for one host
	resolveTimeout   = 10 * time.Second
	connectTimeout   = 10 * time.Second // for the last address
	fallbackTimeout  = 2 * time.Second  // for each earlier address; long enough for one lost packet
	handshakeTimeout = 10 * time.Second
	maxHeaderBytes   = 64 << 10
)

// Transport returns a new transport that connects only to allowed addresses, with TLS 1.2 or later.
// It ignores proxy variables, because a proxy would hide the target. Reuse the transport: it pools
// connections.
func (g Guard) Transport() *http.Transport {
	t := &http.Transport{
		DialContext:            g.dial,
		TLSClientConfig:        &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: g.RootCAs},
		TLSHandshakeTimeout:    handshakeTimeout,
		ForceAttemptHTTP2:      true,
		MaxResponseHeaderBytes: maxHeaderBytes,
		MaxIdleConns:           64,
		IdleConnTimeout:        time.Minute,
	}
	if g.Proxy != nil {
		t.DialContext = (&net.Dialer{Timeout: connectTimeout}).DialContext
		t.Proxy = func(r *http.Request) (*url.URL, error) { return g.Proxy, g.checkProxied(r.Context(), r.URL.Hostname()) }
		t.OnProxyConnectResponse = func(_ context.Context, _ *url.URL, _ *http.Request, resp *http.Response) error {
			return checkProxyAnswer(resp)
		}
	}
	return t
}

func (g Guard) dial(ctx context.Context, network, target string) (conn net.Conn, err error) {
	host, port, err := net.SplitHostPort(target)
	if err != nil {
		return nil, err
	}
	addrs, err := g.allowedAddresses(ctx, host)
	if err != nil {
		return nil, err
	}
	dial := g.Dial
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	for i, addr := range addrs {
		timeout := fallbackTimeout
		if i == len(addrs)-1 {
			timeout = connectTimeout
		}
		attempt, cancel := context.WithTimeout(ctx, timeout)
		conn, err = dial(attempt, network, net.JoinHostPort(addr.Unmap().String(), port))
		cancel()
		if err == nil || ctx.Err() != nil {
			break
		}
	}
	return conn, err
}

// allowedAddresses resolves host and returns its allowed addresses, or an error if there are none.
func (g Guard) allowedAddresses(ctx context.Context, host string) ([]netip.Addr, error) {
	if err := g.CheckHost(host); err != nil {
		return nil, err
	}
	addrs, err := g.resolve(ctx, host)
	if err != nil {
		return nil, err
	}
	var allowed []netip.Addr
	var refusal error
	for _, addr := range addrs {
		if err := g.checkClass(host, classify(addr)); err != nil {
			refusal = cmp.Or(refusal, err)
		} else if len(allowed) < maxAddresses {
			allowed = append(allowed, addr)
		}
	}
	if len(allowed) == 0 {
		return nil, cmp.Or(refusal, fmt.Errorf("%s has no address: check the name", host))
	}
	return allowed, nil
}

func (g Guard) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	if g.Resolve != nil {
		return g.Resolve(ctx, host)
	}
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}
