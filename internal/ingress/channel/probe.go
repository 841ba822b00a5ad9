package channel

import "context"

// Prober is an Adapter that can be tried without listening.
type Prober interface {
	// Probe says what it has found to work, or why Listen would fail. It takes no
	// message, uses no Notes, and leaves another process's connection alone.
	Probe(ctx context.Context) (found string, err error)
}
