package imessage

import "context"

// Probe implements channel.Prober.
func (a *adapter) Probe(context.Context) (string, error) {
	path, err := a.program.Find()
	return path + " is installed", err
}
