// Reins is a self-hosted gateway for AI agents.
package main

import (
	"os"

	"reins/internal/cli"
	"reins/internal/sandbox"
)

func main() {
	sandbox.Main()
	os.Exit(cli.Main())
}
