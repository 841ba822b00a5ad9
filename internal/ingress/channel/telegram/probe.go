package telegram

import (
	"context"
	"errors"
)

// Probe implements channel.Prober. A poll would end a gateway's own.
func (a *adapter) Probe(ctx context.Context) (string, error) {
	var l listener
	if err := a.call(ctx, requestTimeout, "getMe", struct{}{}, &l.me); err != nil {
		return "", explainListenError(err)
	}
	if l.me.ID == 0 {
		return "", errors.New("the server did not say who the bot is: check channels.telegram.api_url")
	}
	return "Telegram takes the token of @" + l.me.Username, nil
}
