//go:build !linux

package peer

import "errors"

// Isolate always fails outside Linux.
func Isolate() error {
	return errors.New("the peers run only on Linux, where a network namespace can cut them off")
}

func isIsolated() bool { return false }
