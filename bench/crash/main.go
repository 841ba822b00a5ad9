// Package crash is the crash test and the soak test of the built binary.
package crash

import (
	"fmt"
	"os"
)

// Main runs the command that args begin with, crash or soak, and returns its exit status.
func Main(args []string) int {
	fmt.Fprintf(os.Stderr, "bench: %s is not built yet\n", args[0])
	return 2
}
