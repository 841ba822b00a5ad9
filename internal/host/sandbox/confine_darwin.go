package sandbox

import (
	"errors"
	"os"
	"syscall"
)

// systemPaths are readable by every child.
var systemPaths = []string{
	"/bin", "/sbin", "/usr", "/opt", "/nix/store", "/etc",
	"/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes",
	"/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Library/Java", "/Applications/Xcode.app",
	"/Library/Preferences/com.apple.dt.Xcode.plist", "/var/db/dyld", "/var/db/timezone", "/var/select",
}

// confine makes the plan run its program under sandbox-exec.
func confine(pl *plan) (handles []*os.File, err error) {
	pl.Argv = seatbeltArgv(*pl)
	pl.Program = sandboxExec
	return nil, nil
}

// useHandles has nothing to do, because confine returns no files.
func useHandles(plan, []*os.File, *monitor) {}

// raiseOOMScore has nothing to do, because macOS has no such score.
func raiseOOMScore() {}

func bringUpLoopback() error { return errors.ErrUnsupported }

func keeperAttr(keeperKind) *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
