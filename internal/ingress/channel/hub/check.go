package hub

import "reins/internal/ingress/channel"

// Check refuses a channel's settings as New would, and needs no hub. It returns
// the adapter, which has connected to nothing.
func Check(config channel.Config, env channel.Env, findAgent func(id string) (string, error)) (channel.Adapter, error) {
	adapter, err := config.Open(env)
	if err == nil {
		_, err = checkRules(config.Shared(), adapter.Traits(), findAgent)
	}
	return adapter, err
}
