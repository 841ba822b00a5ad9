package sandbox_test

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"testing"

	"reins/internal/host/sandbox"
	"reins/internal/testkit/expect"
)

// echoServer listens on the host, and echoes each greeting.
func echoServer(t *testing.T, network, address string) net.Addr {
	l, err := net.Listen(network, address)
	expect.OK(t, err)
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			_, _ = io.CopyN(conn, conn, int64(len("hello")))
			_ = conn.Close()
		}
	}()
	return l.Addr()
}

func echoServerUDP(t *testing.T) net.Addr {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	expect.OK(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		text := make([]byte, 16)
		for n, from, err := conn.ReadFrom(text); err == nil; n, from, err = conn.ReadFrom(text) {
			_, _ = conn.WriteTo(text[:n], from)
		}
	}()
	return conn.LocalAddr()
}

func send(to net.Addr) []string { return helperCommand("send", to.Network(), to.String()) }

func port(a net.Addr) int { return a.(*net.TCPAddr).Port }

func TestOnlyConnectPortsAreReached(t *testing.T) {
	forEachMode(t, confined, func(b *fixture) {
		bridge := echoServer(b.T, "tcp", "127.0.0.1:0")
		other := echoServer(b.T, "tcp", "127.0.0.1:0")
		udp := echoServerUDP(b.T)
		b.wantDenied(send(bridge))
		b.wantDenied(send(udp))

		b.Connect = []int{port(bridge)}
		b.wantSuccess(send(bridge))
		b.wantDenied(send(udp))
		b.wantDenied(send(other))
		b.wantDenied(send(echoServer(b.T, "tcp", "127.0.0.2:"+strconv.Itoa(port(bridge)))))
	})
}

func TestAnIsolatedChildHasOnlyItsOwnLoopback(t *testing.T) {
	forEachMode(t, []mode{isolated}, func(b *fixture) {
		elsewhere := echoServer(b.T, "tcp", "127.0.0.2:0")
		b.Connect = []int{port(elsewhere)}
		b.wantDenied(send(elsewhere))
		if got := b.wantSuccess(helperCommand("routes")); got != "" {
			b.Errorf("the child has the addresses %s", got)
		}
	})
}

func TestNetworkOpensTCPAndUDP(t *testing.T) {
	forEachMode(t, confined, func(b *fixture) {
		b.Network = true
		b.wantSuccess(send(echoServer(b.T, "tcp", "127.0.0.1:0")))
		b.wantSuccess(send(echoServerUDP(b.T)))
	})
}

func TestTheHostsUnixSocketsAreClosed(t *testing.T) {
	forEachMode(t, confined, func(b *fixture) {
		named := echoServer(b.T, "unix", b.TempDir()+"/s")
		abstract := echoServer(b.T, "unix", "@reins-test-"+strconv.Itoa(os.Getpid()))
		for _, b.Network = range []bool{false, true} {
			b.wantDenied(send(named))
			b.wantDenied(send(abstract))
		}
	})
}

func TestTheHostReachesAListenPort(t *testing.T) {
	forEachMode(t, confined, func(b *fixture) {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		expect.OK(b.T, err)
		b.Listen = []int{port(l.Addr())}
		if b.mode == isolated {
			_, err = b.tryStart(sandbox.Command{Argv: sh("")})
			wantError(b.T, err, "in use")
		}
		expect.OK(b.T, l.Close())

		const size = 8 << 20 // so that some is still on its way when the child exits
		out := newOutput(b.T)
		p := b.start(sandbox.Command{Argv: helperCommand("serve", l.Addr().String(), strconv.Itoa(size)), Stdout: out.w})
		out.line()
		conn, err := net.Dial("tcp", l.Addr().String())
		expect.OK(b.T, err)
		if n, err := io.Copy(io.Discard, conn); n != size {
			b.Errorf("got %d of %d bytes: %v", n, size, err)
		}
		expect.OK(b.T, conn.Close())
		b.wait(p)
		l, err = net.Listen("tcp", l.Addr().String())
		expect.OK(b.T, err)
		expect.OK(b.T, l.Close())
	})
}

func TestRealClientsReachAConnectPort(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/HEAD") {
			_, _ = io.WriteString(w, strings.Repeat("a", 40)+"\trefs/heads/reached\n") // a list of branches, for git
		}
	}))
	defer server.Close()
	for _, client := range [][]string{
		{"curl", "-sS", server.URL},
		{"git", "ls-remote", server.URL + "/repo"},
		{"node", "-e", `Promise.all(Array.from({length: 20}, () => fetch(process.argv[1]).then(r => r.text()))).then(console.log)`, server.URL},
		{"python3", "-c", `import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read(), u.urlopen(sys.argv[1], timeout=60).read())`, server.URL},
		// Java connects like this.
		{"python3", "-c", `import socket, sys; s = socket.socket(socket.AF_INET6); s.connect(("::ffff:127.0.0.1", int(sys.argv[1])))
s.send(b"GET / HTTP/1.0\r\n\r\n"); print(s.makefile().read())`, strconv.Itoa(port(server.Listener.Addr()))},
	} {
		t.Run(client[0], func(t *testing.T) {
			forEachMode(t, confined, func(b *fixture) {
				b.requireProgram(client[0])
				b.Connect = []int{port(server.Listener.Addr())}
				if out := b.wantSuccess(client); !strings.Contains(out, "reached") {
					b.Error(out)
				}
			})
		})
	}
}
