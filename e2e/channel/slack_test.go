package channel

import (
	"testing"

	"reins/internal/channel/channeltest"
	"reins/internal/channel/slack/slacktest"
)

func TestSlack(t *testing.T) {
	contract(t, "slack", func(t testing.TB) channeltest.Service { return slacktest.New(t) })
}
