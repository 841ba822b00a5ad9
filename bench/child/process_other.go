//go:build !linux

package child

import "syscall"

// endWithParent does nothing outside Linux, so children survive if this program is killed.
func endWithParent(*syscall.SysProcAttr) {}
