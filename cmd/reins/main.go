// Reins is a self-hosted gateway for AI agents.
package main

import (
	"os"

	"reins/internal/app/cli"
	"reins/internal/host/document"
	"reins/internal/host/sandbox"
)

func main() {
	sandbox.Main()
	document.Main()
	os.Exit(cli.Main())
}
