package signal

import (
	"context"
	"errors"
	"fmt"
)

// Probe implements channel.Prober. Subscribing could make the daemon take
// messages from Signal that nobody then stores.
func (a *adapter) Probe(ctx context.Context) (string, error) {
	err := a.call(ctx, "version", struct{}{}, nil)
	if _, answered := errors.AsType[*rpcError](err); err != nil && !answered {
		return "", fmt.Errorf("signal-cli does not answer (%w): run %s, and set channels.signal.api_url to its address", err, a.command())
	}
	return "signal-cli's daemon answers", nil
}
