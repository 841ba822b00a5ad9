package slack

import "context"

// Probe implements channel.Prober. The socket is not dialled, since Slack would give it events.
func (a *adapter) Probe(ctx context.Context) (string, error) {
	self, err := a.api.AuthTestContext(ctx)
	if err != nil {
		return "", cannotConnect("bot_token", err)
	}
	if _, _, err := a.api.StartSocketModeContext(ctx); err != nil {
		return "", cannotConnect("app_token", err)
	}
	return "Slack takes both tokens of " + self.User, nil
}
