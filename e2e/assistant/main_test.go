// Package assistant tests the built-in agent's everyday features on the built binary: memory,
// skills, the web, schedules and sub-agents.
package assistant

import (
	"testing"

	"reins/internal/host/sandbox"
	"reins/internal/testkit/reinstest"
)

func TestMain(m *testing.M) {
	sandbox.Main()
	reinstest.Main(m)
}
