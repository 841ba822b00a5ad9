package sandbox

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The kernel's struct seccomp_notif, seccomp_notif_resp and seccomp_notif_addfd.
type (
	notification struct {
		id     uint64
		pid, _ uint32
		_, _   uint32 // the call and the architecture
		_      uint64
		args   [6]uint64
	}
	notificationResponse struct {
		id    uint64
		_     int64
		errno int32 // negated
		_     uint32
	}
	notificationAddFD struct {
		id                             uint64
		flags, source, target, fdFlags uint32
	}
)

// answerConnects carries out the connect calls of a child without namespaces, for as long as it has a
// process. Landlock could limit only their ports. The keeper never lets a call continue: it connects
// to its own copy of the address, so the child gains nothing by changing its memory meanwhile.
func answerConnects(listener *os.File, ports []int) {
	defer func() { _ = listener.Close() }() // every later connect fails
	for {
		ready := []unix.PollFd{{Fd: int32(listener.Fd()), Events: unix.POLLIN}}
		_, err := unix.Poll(ready, -1)
		if err == unix.EINTR {
			continue
		}
		if err != nil || ready[0].Revents&unix.POLLIN == 0 {
			return
		}
		var call notification
		if ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&call)) != nil {
			continue // a signal interrupted the caller
		}
		response := notificationResponse{id: call.id}
		if err := call.connect(listener, ports); err != nil {
			errno := unix.EACCES
			errors.As(err, &errno)
			response.errno = -int32(errno)
		}
		for errors.Is(ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response)), unix.EINTR) {
		}
	}
}

// connect replaces the caller's socket by one that is connected to the address that it asked for, if
// that is one of the ports on 127.0.0.1.
func (call notification) connect(listener *os.File, ports []int) error {
	address, ok := call.address()
	if !ok || address.Addr().Unmap() != loopback || !slices.Contains(ports, int(address.Port())) {
		return unix.EACCES
	}
	target := uint32(call.args[0])
	info := tree{}.read(int(call.pid), fmt.Sprint("fdinfo/", target))
	if info == "" {
		return unix.EBADF
	}
	flags, _ := strconv.ParseUint(wordAfter(info, "flags:"), 8, 32)
	fd, err := dialBlocking(address)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	// The options that the caller had set are lost with its socket. This is the one that clients rely on.
	if err := errors.Join(unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1), unix.SetNonblock(fd, flags&unix.O_NONBLOCK != 0)); err != nil {
		return err
	}
	add := notificationAddFD{id: call.id, flags: unix.SECCOMP_ADDFD_FLAG_SETFD, source: uint32(fd), target: target, fdFlags: uint32(flags & unix.O_CLOEXEC)}
	for {
		if err := ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&add)); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// address reads the call's IP address and port from the caller's memory.
func (call notification) address() (address netip.AddrPort, ok bool) {
	raw := make([]byte, unix.SizeofSockaddrInet6)
	size := int(min(call.args[2], unix.SizeofSockaddrInet6))
	local := []unix.Iovec{{Base: &raw[0]}}
	local[0].SetLen(size)
	n, _ := unix.ProcessVMReadv(int(call.pid), local, []unix.RemoteIovec{{Base: uintptr(call.args[1]), Len: size}}, 0)
	port := binary.BigEndian.Uint16(raw[2:])
	switch family := binary.NativeEndian.Uint16(raw); {
	case family == unix.AF_INET && n >= unix.SizeofSockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(raw[4:])), port), true
	case family == unix.AF_INET6 && n == unix.SizeofSockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16([16]byte(raw[8:])), port), true
	}
	return netip.AddrPort{}, false
}

// dialBlocking returns a connected socket of the address's own family, as the caller's was.
func dialBlocking(address netip.AddrPort) (int, error) {
	family, to := sockaddr(address)
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	if err := unix.Connect(fd, to); err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func sockaddr(address netip.AddrPort) (family int, _ unix.Sockaddr) {
	if address.Addr().Is4() {
		return unix.AF_INET, &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
	}
	return unix.AF_INET6, &unix.SockaddrInet6{Addr: address.Addr().As16(), Port: int(address.Port())}
}

func ioctl(file *os.File, request uintptr, argument unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, file.Fd(), request, uintptr(argument)); errno != 0 {
		return errno
	}
	return nil
}

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})
