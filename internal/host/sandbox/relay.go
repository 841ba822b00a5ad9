package sandbox

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"reins/internal/base/wake"
)

const (
	// maxRelayedConns limits the connections of one port, and therefore the descriptors that a
	// child can make Reins hold. Further connections wait to be accepted.
	maxRelayedConns = 128
	// acceptRetryDelay is the wait after a failed accept, as when descriptors run out.
	acceptRetryDelay = 100 * time.Millisecond
	// drainTimeout is how long a connection stays open after the child exits, to deliver buffered
	// data.
	drainTimeout = time.Second
)

// listenAll listens on ports of 127.0.0.1, for another process to relay.
func listenAll(ports []int) (files []*os.File, err error) {
	for _, port := range ports {
		file, err := listen(port)
		if err != nil {
			closeAll(files)
			return nil, fmt.Errorf("open port %d for the child: %w; choose another", port, err)
		}
		files = append(files, file)
	}
	return files, nil
}

func listen(port int) (*os.File, error) {
	l, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	if err != nil {
		return nil, err
	}
	defer func() { _ = l.Close() }()
	return l.File()
}

// relayAll relays the listeners until stop is called, which waits for their
// connections to end.
func relayAll(listeners []*os.File) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var relays sync.WaitGroup
	for _, listener := range listeners {
		relays.Go(func() { relay(ctx, listener) })
	}
	return func() {
		cancel()
		relays.Wait()
	}
}

// relay accepts connections on a listener from another network namespace, and proxies each one to
// the same address in this namespace, until ctx ends.
func relay(ctx context.Context, file *os.File) {
	l, err := net.FileListener(file)
	_ = file.Close()
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { _ = l.Close() })
	var conns sync.WaitGroup
	defer conns.Wait()
	slots := make(chan struct{}, maxRelayedConns)
	for ctx.Err() == nil {
		slots <- struct{}{}
		conn, err := l.Accept()
		if err != nil {
			<-slots
			_ = wake.Sleep(ctx, acceptRetryDelay, nil)
			continue
		}
		conns.Go(func() {
			proxyConn(ctx, conn, l.Addr().String())
			<-slots
		})
	}
}

func proxyConn(ctx context.Context, caller net.Conn, address string) {
	defer func() { _ = caller.Close() }()
	server, err := new(net.Dialer).DialContext(ctx, "tcp4", address)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	defer context.AfterFunc(ctx, func() {
		_ = caller.SetDeadline(time.Now().Add(drainTimeout))
		_ = server.SetDeadline(time.Now().Add(drainTimeout))
	})()
	var back sync.WaitGroup
	back.Go(func() { copyAndCloseWrite(caller, server) })
	copyAndCloseWrite(server, caller)
	back.Wait()
}

// copyAndCloseWrite copies one direction of a proxied connection, and passes on its EOF.
func copyAndCloseWrite(to, from net.Conn) {
	if _, err := io.Copy(to, from); err != nil {
		_ = to.Close()
	}
	_ = to.(*net.TCPConn).CloseWrite()
}
