package sandbox

import (
	"errors"
	"net"
	"os"
	"strconv"
	"syscall"
	"time"
)

// requestTimeout limits the wait for a keeper's answer.
const requestTimeout = 5 * time.Second

// request is what Reins can ask of a keeper whose program is running. It comes with a socket, on which the
// keeper sends a startReport when it has done it.
type request struct {
	Signal syscall.Signal // to send to the tree
	Dial   string         // a loopback address to connect to, in the child's own network
}

// serveRequests returns when the control socket closes.
func (k *keeper) serveRequests(control *net.UnixConn) {
	for {
		var r request
		files, err := receive(control, &r)
		if err != nil || len(files) != 1 {
			return
		}
		if reply, err := fileToConn(files[0]); err == nil {
			k.serve(r, reply)
			_ = reply.Close()
		}
	}
}

func (k *keeper) serve(r request, reply *net.UnixConn) {
	if r.Signal != 0 {
		k.signal(r.Signal)
		_ = send(reply, startReport{})
		return
	}
	socket, err := k.dial(r.Dial)
	if err != nil {
		_ = send(reply, startReport{Error: err.Error()})
		return
	}
	_ = send(reply, startReport{}, socket)
	_ = socket.Close()
}

func (k *keeper) dial(address string) (*os.File, error) {
	if !k.OwnNetwork {
		return nil, errors.New("the child has no network of its own")
	}
	conn, err := net.DialTimeout("tcp", address, time.Second)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	return conn.(*net.TCPConn).File()
}

// ask sends the keeper a request, and returns the files of its answer.
func (p *Process) ask(r request) ([]*os.File, error) {
	near, far, err := socketPair()
	if err != nil {
		return nil, err
	}
	err = send(p.keeper.control, r, far)
	_ = far.Close()
	reply, connErr := fileToConn(near)
	if connErr != nil {
		return nil, connErr
	}
	defer func() { _ = reply.Close() }()
	if err := errors.Join(err, reply.SetDeadline(time.Now().Add(requestTimeout))); err != nil {
		return nil, err
	}
	var report startReport
	files, err := receive(reply, &report)
	return files, errors.Join(err, report.err())
}

// Pause stops the whole tree until Resume, so that it can change no file meanwhile.
func (p *Process) Pause() error {
	_, err := p.ask(request{Signal: syscall.SIGSTOP})
	return err
}

// Resume lets a paused tree go on.
func (p *Process) Resume() error {
	_, err := p.ask(request{Signal: syscall.SIGCONT})
	return err
}

// DialLoopback connects to a server that the child runs on its private loopback. It fails if there is
// no such server, or the child has no network of its own.
func (p *Process) DialLoopback(port int) (net.Conn, error) {
	var errs []error
	for _, host := range []string{"127.0.0.1", "::1"} {
		files, err := p.ask(request{Dial: net.JoinHostPort(host, strconv.Itoa(port))})
		if err == nil && len(files) == 1 {
			defer closeAll(files)
			return net.FileConn(files[0])
		}
		errs = append(errs, err)
	}
	return nil, errors.Join(errs...)
}
