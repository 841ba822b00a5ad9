package sandbox

import (
	"errors"
	"syscall"
)

func probe() Protections { return Protections{Reason: "Reins can confine programs only on Linux"} }

func checkMachine() error { return Support().check() }

func confine(plan) error { return errors.ErrUnsupported }

func bringUpLoopback() error { return errors.ErrUnsupported }

func keeperAttr(plan) *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

func launcherAttr(plan) *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
