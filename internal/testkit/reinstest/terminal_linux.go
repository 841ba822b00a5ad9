package reinstest

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"reins/internal/testkit/expect"
)

// Terminal opens the two sides of a pseudo-terminal, until the test ends.
func Terminal(t testing.TB) (user, program *os.File) {
	open := func(path string) *os.File {
		f := expect.Must(os.OpenFile(path, os.O_RDWR|unix.O_NOCTTY, 0))
		t.Cleanup(func() { _ = f.Close() })
		return f
	}
	user = open("/dev/ptmx")
	fd := int(user.Fd())
	expect.OK(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0), unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 50, Col: 160}))
	return user, open(fmt.Sprint("/dev/pts/", expect.Must(unix.IoctlGetUint32(fd, unix.TIOCGPTN))))
}
