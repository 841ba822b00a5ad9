package remote

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"reins/internal/base/wake"
	"reins/internal/core/run"
	"reins/internal/model"
	"reins/internal/wire/link"
)

// sentKey records when a model key was last sent, and with which settings.
type sentKey struct {
	digest string // of every field except the expiry
	at     time.Time
}

// keysFor returns the provider keys for the models that a runner's agents use, by key id.
func (f *Fleet) keysFor(runner string) map[string]link.Key {
	keys := map[string]link.Key{}
	for _, a := range f.Agents() {
		if a.Runner != runner {
			continue
		}
		for _, name := range append(slices.Sorted(maps.Values(a.ModelMap)), a.Model) {
			found, err := f.opts.Catalog.Find(name)
			if err != nil {
				continue
			}
			for _, m := range found.Chain() {
				settings, p := m.Configured()
				endpoint := p.URL()
				key, ok := keys[link.Digest(p.APIKey)]
				if !ok {
					key = link.Key{
						Op: link.KeySet, ID: link.Digest(p.APIKey), Key: p.APIKey,
						Provider: settings.Provider, API: p.API, Endpoint: endpoint, Models: map[string]model.Settings{},
					}
				}
				// Send keys only for HTTPS endpoints. A plain HTTP endpoint is either on the
				// gateway's own network, or would expose the key on the runner's.
				if strings.HasPrefix(endpoint, "https://") && key.Endpoint == endpoint && key.API == p.API {
					key.Models[m.Alias] = settings
					keys[key.ID] = key
				}
			}
		}
	}
	return keys
}

// syncKeys sends the keys that are new, have changed, or are a third of the way to expiry, and
// revokes the keys that no agent on the runner uses. It returns the keys that the runner now has.
func (c *conn) syncKeys() map[string]link.Key {
	c.keysMu.Lock()
	defer c.keysMu.Unlock()
	wanted := map[string]link.Key{}
	if c.supports(link.CapModelKeys) {
		wanted = c.fleet.keysFor(c.runner.Name)
	}
	for _, id := range slices.Concat(c.hello.Keys, slices.Collect(maps.Keys(c.sentKeys))) {
		if _, still := wanted[id]; !still {
			delete(c.sentKeys, id)
			c.Send(link.New(link.TypeKey, link.Key{Op: link.KeyRevoke, ID: id}))
		}
	}
	c.hello.Keys = nil
	for id, key := range wanted {
		now := sentKey{link.Digest(string(run.JSON(key))), time.Now()}
		if before := c.sentKeys[id]; before.digest != now.digest || time.Since(before.at) >= c.fleet.opts.KeyLifetime/3 {
			c.sentKeys[id] = now
			key.ExpiresAt = now.at.Add(c.fleet.opts.KeyLifetime).UTC()
			c.Send(link.New(link.TypeKey, key))
		}
	}
	return wanted
}

// missingKeyReason explains why the runner was sent no key for a model. It returns "" if a key was
// sent, or if the runner has its own models.
func (c *conn) missingKeyReason(alias string, sent map[string]link.Key) string {
	if !slices.Contains(c.hello.Capabilities, link.CapModelKeys) {
		return ""
	}
	for _, key := range sent {
		if _, ok := key.Models[alias]; ok {
			return ""
		}
	}
	reason := "it has no such model, or that is not at an https:// address"
	if !c.supports(link.CapModelKeys) {
		reason = "runners.send_keys is off"
	}
	return fmt.Sprintf("runner %s has no models, and the gateway sends no key for the agent's: %s. "+
		"Put providers and models in the runner's config", c.runner.Name, reason)
}

// renewKeys calls syncKeys whenever the agents change, and before the keys expire.
func (c *conn) renewKeys(ctx context.Context) {
	for {
		changed := c.fleet.Changed()
		c.syncKeys()
		if wake.Sleep(ctx, c.fleet.opts.KeyLifetime/3, changed) != nil {
			return
		}
	}
}
