package discord

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/bwmarrin/discordgo"

	"reins/internal/ingress/channel"
)

// Probe implements channel.Prober. It uses none of the day's logins.
func (a *adapter) Probe(ctx context.Context) (string, error) {
	_, err := a.findGateway(ctx)
	return "Discord takes the token", err
}

func (a *adapter) findGateway(ctx context.Context) (gateway discordgo.GatewayBotResponse, err error) {
	err = a.api.call(ctx, http.MethodGet, discordgo.EndpointGatewayBot, nil, &gateway)
	if errors.Is(err, errToken) {
		err = channel.Refused("%v", err)
	} else if err != nil {
		err = fmt.Errorf("could not reach Discord (check the network, and api_url if it is set): %w", err)
	}
	return gateway, err
}
