package teams

import "context"

// Probe implements channel.Prober.
func (a *adapter) Probe(ctx context.Context) (string, error) {
	_, _, err := a.login(ctx)
	return "Microsoft takes the app's password", err
}
