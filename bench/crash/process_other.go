//go:build !linux

package crash

import "syscall"

// endWithParent cannot be had here: a test that is itself killed leaves its children.
func endWithParent(*syscall.SysProcAttr) {}
