// Command reins-whatsapp is a linked device of a WhatsApp account. The gateway
// starts it, and speaks to it as package wire describes.
package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"reins/internal/ingress/channel/whatsapp/wire"
)

func main() {
	if len(os.Args) > 1 || term.IsTerminal(int(os.Stdin.Fd())) {
		fmt.Fprintf(os.Stderr, "reins-whatsapp (protocol %d) is started by the gateway: run `reins channels login whatsapp`\n", wire.Version)
		os.Exit(2)
	}
	syscall.Umask(0o077)           // the store holds the account's keys
	signal.Ignore(syscall.SIGPIPE) // if the gateway dies, exit cleanly at the end of stdin
	if err := serve(os.Stdin, os.Stdout, openDevice); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
