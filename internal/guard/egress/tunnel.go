package egress

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"reins/internal/guard/address"
)

const (
	// firstByteTimeout is how long an inspected tunnel waits for the client to speak, before it takes
	// the protocol for one in which the server speaks first.
	firstByteTimeout = 2 * time.Second
	tlsHandshakeByte = 0x16
)

// connect serves a CONNECT.
func (c *Client) connect(w http.ResponseWriter, r *http.Request, d destination) {
	what := "the connection to " + d.String()
	if server := c.ownServer(d); server != nil {
		if conn, err := c.acceptTunnel(w); err == nil {
			c.splice(conn, server, new(Traffic), nil)
		}
		_ = server.Close()
		return
	}
	if err := c.Network.Addresses.CheckHost(d.name); err != nil {
		c.refuse(w, http.StatusForbidden, what, err)
		return
	}
	// Port 80 is inspected because a request in clear text can name another host of the same server.
	if len(c.Secrets) > 0 || d.port == 80 || c.Policy.Inspects(d.String()) {
		if conn, err := c.acceptTunnel(w); err == nil {
			c.inspect(conn, d)
			<-conn.open.Done() // it counts against the client's limit until then
		}
		return
	}
	ctx, done := c.during(r.Context())
	defer done()
	server, status, err := c.dialTunnel(ctx, d)
	if err != nil {
		c.refuse(w, status, what, err)
		return
	}
	defer func() { _ = server.Close() }()
	if conn, err := c.acceptTunnel(w); err == nil {
		c.splice(conn, server, c.Policy.Traffic(d.String()), &d)
	}
}

// dialTunnel connects to a destination if policy allows a tunnel to it. With an error, it returns the
// status for the answer.
func (c *Client) dialTunnel(ctx context.Context, d destination) (_ net.Conn, status int, _ error) {
	if err := c.Policy.Authorize(ctx, Request{Host: d.String()}); err != nil {
		return nil, http.StatusForbidden, err
	}
	server, err := c.Network.Addresses.Tunnel(ctx, d.address())
	return server, statusOf(err), err
}

// statusOf returns the status that reports a failure to reach a host.
func statusOf(err error) int {
	if errors.Is(err, address.ErrRefused) || errors.Is(err, errPlaceholder) {
		return http.StatusForbidden
	}
	return http.StatusBadGateway
}

// tunnelConn is the process's end of a tunnel. It is closed when its client is.
type tunnelConn struct {
	net.Conn
	reader *bufio.Reader
	// open ends when the tunnel is closed.
	open context.Context
	end  func()

	client *Client
	to     destination
}

func (t *tunnelConn) Read(p []byte) (int, error) { return t.reader.Read(p) }

func (t *tunnelConn) Close() error {
	t.end()
	return t.Conn.Close()
}

// acceptTunnel answers a CONNECT, and takes over its connection.
func (c *Client) acceptTunnel(w http.ResponseWriter) (*tunnelConn, error) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	t := &tunnelConn{Conn: conn, reader: bufio.NewReader(io.MultiReader(bytes.NewReader(bytes.Clone(early)), conn)), client: c}
	t.open, t.end = context.WithCancel(c.ctx)
	context.AfterFunc(t.open, func() { _ = conn.Close() })
	if _, err := io.WriteString(conn, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		_ = t.Close()
		return nil, err
	}
	return t, nil
}

// inspect gives a tunnel that carries TLS or HTTP to the proxy's server, which judges each request in
// it. Any other protocol is judged as a tunnel.
func (c *Client) inspect(conn *tunnelConn, d destination) {
	conn.to = d
	_ = conn.SetReadDeadline(time.Now().Add(firstByteTimeout))
	_, _ = conn.reader.Peek(1) // a failure shows again at the next read
	_ = conn.SetReadDeadline(time.Time{})
	start, _ := conn.reader.Peek(conn.reader.Buffered())
	switch {
	case len(start) > 0 && start[0] == tlsHandshakeByte:
		secure, err := c.handshake(conn)
		if err != nil {
			c.noteRefusal("the connection to "+d.String(), err)
			_ = conn.Close()
			return
		}
		c.proxy.inspected.add(secure)
	case d.port == 80 || d.port == 443 || bytes.Contains(start, []byte(" HTTP/1.")):
		c.proxy.inspected.add(conn)
	default:
		server, _, err := c.dialTunnel(c.ctx, d)
		if err != nil {
			c.noteRefusal("the connection to "+d.String(), err)
			_ = conn.Close()
			return
		}
		c.splice(conn, server, c.Policy.Traffic(d.String()), &d)
	}
}

// handshake ends a tunnel's TLS in the name of its host.
func (c *Client) handshake(conn *tunnelConn) (*tls.Conn, error) {
	a, err := c.proxy.getAuthority()
	if err != nil {
		return nil, err
	}
	cert, err := a.certificate(conn.to.name)
	if err != nil {
		return nil, err
	}
	// HTTP/2 is for clients that speak nothing else, as gRPC's do.
	secure := tls.Server(conn, &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1", "h2"}, Certificates: []tls.Certificate{*cert}})
	ctx, cancel := context.WithTimeout(c.ctx, headerTimeout)
	defer cancel()
	if err := secure.HandshakeContext(ctx); err != nil {
		return nil, fmt.Errorf("the proxy reads the requests to this host, so the program must trust the certificates in $SSL_CERT_FILE: %w", err)
	}
	return secure, nil
}

type tunnelKey struct{}

// withTunnel gives the requests of an inspected tunnel a context that names it.
func withTunnel(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if t, ok := conn.(*tunnelConn); ok {
		return context.WithValue(ctx, tunnelKey{}, t)
	}
	return ctx
}

func tunnelOf(ctx context.Context) *tunnelConn {
	t, _ := ctx.Value(tunnelKey{}).(*tunnelConn)
	return t
}

// serve forwards a request that came through the tunnel, if it is for the tunnel's own host.
func (t *tunnelConn) serve(w http.ResponseWriter, r *http.Request) {
	scheme := "http"
	if r.TLS != nil {
		scheme = "https"
	}
	if named, err := parseDestination(r.Host, scheme); err != nil || named.name != t.to.name || r.Method == http.MethodConnect {
		t.client.refuse(w, http.StatusMisdirectedRequest, "a request to "+t.to.String(), errors.New("it names another host than its connection"))
		return
	}
	t.client.forward(w, r, t.to, scheme)
}

// splice copies both directions of a tunnel until they end, and closes it. If d is set, a TLS
// handshake must name that host.
func (c *Client) splice(conn *tunnelConn, server net.Conn, traffic *Traffic, d *destination) {
	closeBoth := func() {
		_ = conn.Close()
		_ = server.Close()
	}
	defer closeBoth()
	defer context.AfterFunc(c.ctx, closeBoth)()
	pass := func(to net.Conn, from io.Reader, count *atomic.Int64) {
		_, err := io.Copy(countingWriter{to, count}, from)
		if half, ok := to.(interface{ CloseWrite() error }); err != nil || !ok || half.CloseWrite() != nil {
			closeBoth()
		}
	}
	var back sync.WaitGroup
	defer back.Wait()
	back.Go(func() { pass(conn.Conn, server, &traffic.Received) })
	var sent io.Reader = conn
	if first, _ := conn.reader.Peek(1); d != nil && len(first) == 1 && first[0] == tlsHandshakeByte {
		hello, err := readHello(conn, d.name)
		if err != nil {
			c.noteRefusal("the connection to "+d.String(), err)
			closeBoth()
			return
		}
		sent = io.MultiReader(bytes.NewReader(hello), conn)
	}
	pass(server, sent, &traffic.Sent)
}

type countingWriter struct {
	io.Writer
	count *atomic.Int64
}

func (w countingWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.count.Add(int64(n))
	return n, err
}

var errHelloRead = errors.New("the hello has been read")

// readHello reads the start of a TLS handshake, and returns the bytes that it read. It fails if the
// handshake names another host, because one server may serve many.
func readHello(from io.Reader, host string) ([]byte, error) {
	var read bytes.Buffer
	named := ""
	err := tls.Server(readOnlyConn{Reader: io.TeeReader(from, &read)}, &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			named = hello.ServerName
			return nil, errHelloRead
		},
	}).Handshake()
	switch {
	case !errors.Is(err, errHelloRead):
		return nil, errors.New("its TLS handshake cannot be read")
	case named != "" && !strings.EqualFold(named, host):
		return nil, fmt.Errorf("its TLS handshake names another host, %.80q", named)
	}
	return read.Bytes(), nil
}

// readOnlyConn lets crypto/tls parse a handshake without answering it.
type readOnlyConn struct {
	net.Conn
	Reader io.Reader
}

func (c readOnlyConn) Read(p []byte) (int, error) { return c.Reader.Read(p) }
func (readOnlyConn) Write(p []byte) (int, error)  { return len(p), nil }
