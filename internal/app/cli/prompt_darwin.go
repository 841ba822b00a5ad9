package cli

import (
	"os"

	"golang.org/x/sys/unix"
)

// discardTyped discards a terminal's pending input, including an unfinished line.
func discardTyped(terminal *os.File) error {
	return unix.IoctlSetPointerInt(int(terminal.Fd()), unix.TIOCFLUSH, unix.TCIFLUSH)
}
