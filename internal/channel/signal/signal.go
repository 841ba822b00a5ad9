// Package signal is the adapter for Signal.
package signal

import (
	"errors"

	"reins/internal/channel"
)

// Settings are channels.signal in the config file.
type Settings struct {
	channel.Rules
}

// Secrets implements channel.Config.
func (s Settings) Secrets() []string { return nil }

// Open implements channel.Config.
func (s Settings) Open(channel.Env) (channel.Adapter, error) {
	return nil, errors.New("there is no adapter for Signal yet")
}
