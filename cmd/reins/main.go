// Reins is a self-hosted gateway for AI agents.
package main

import (
	"os"

	"reins/internal/cli"
)

func main() { os.Exit(cli.Main()) }
