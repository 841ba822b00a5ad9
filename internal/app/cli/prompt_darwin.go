package cli

import (
	"os"

	"golang.org/x/sys/unix"
)

// discardTyped drops the input that a terminal holds, an unfinished line included.
func discardTyped(terminal *os.File) error {
	return unix.IoctlSetPointerInt(int(terminal.Fd()), unix.TIOCFLUSH, unix.TCIFLUSH)
}
