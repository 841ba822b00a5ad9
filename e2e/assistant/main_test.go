// Package assistant tests what the built-in agent does for a person day to day, in the built binary.
package assistant

import (
	"testing"

	"reins/internal/testkit/reinstest"
)

func TestMain(m *testing.M) { reinstest.Main(m) }
