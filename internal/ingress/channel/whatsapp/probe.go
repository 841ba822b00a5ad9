package whatsapp

import (
	"context"

	"reins/internal/ingress/channel"
	"reins/internal/ingress/channel/stdio"
)

// Probe implements channel.Prober. A second connection would replace a gateway's.
func (a *adapter) Probe(context.Context) (string, error) {
	path, err := stdio.Program{Command: []string{locateProgram(a.command[0])}, Install: installHint}.Find()
	if err != nil {
		return "", err
	}
	linked, err := a.isLinked()
	if err == nil && !linked {
		err = channel.ErrUnlinked
	}
	return path + " is installed, and an account has been linked", err
}
