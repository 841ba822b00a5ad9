//go:build !linux

package peer

import "errors"

// Isolate always fails here.
func Isolate() error {
	return errors.New("the peers run only on Linux, where a network namespace can cut them off")
}

func isolated() bool { return false }
