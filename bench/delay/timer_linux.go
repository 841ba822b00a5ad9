package delay

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// timer sleeps on a timerfd. Go's own timers round a short sleep up to a millisecond when the process is
// idle, because epoll_wait takes its timeout in milliseconds. A timerfd wakes epoll_wait on time, and
// needs neither spinning nor a blocked thread.
type timer struct {
	file *os.File
	raw  syscall.RawConn
}

func newTimer() (*timer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	t := &timer{file: os.NewFile(uintptr(fd), "timerfd")}
	t.raw, err = t.file.SyscallConn()
	return t, err
}

// sleep returns after d, or as soon as the timer is closed.
func (t *timer) sleep(d time.Duration) {
	if d <= 0 {
		return
	}
	armed := false
	// Read calls the function once at the start, and again whenever the descriptor may be readable.
	_ = t.raw.Read(func(fd uintptr) (done bool) {
		if !armed {
			armed = true
			return unix.TimerfdSettime(int(fd), 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil) != nil
		}
		var expirations [8]byte
		_, err := unix.Read(int(fd), expirations[:])
		return err == nil
	})
}

func (t *timer) close() { _ = t.file.Close() }
