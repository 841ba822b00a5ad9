package channel

import (
	"testing"

	"reins/internal/channel/channeltest"
	"reins/internal/channel/telegram/telegramtest"
)

func TestTelegram(t *testing.T) {
	contract(t, "telegram", func(t testing.TB) channeltest.Service { return telegramtest.New(t) })
}
