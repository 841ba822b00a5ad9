package remote

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"reins/internal/core/run"
	"reins/internal/model"
	"reins/internal/wire/link"
)

// sentKey is a key as it was last sent.
type sentKey struct {
	digest string // of all but its expiry
	at     time.Time
}

// keysFor returns the keys of the models that a runner's agents use, by id.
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
				endpoint := cmp.Or(p.BaseURL, model.UsualURL(p.API))
				key, ok := keys[link.Digest(p.APIKey)]
				if !ok {
					key = link.Key{
						Op: link.KeySet, ID: link.Digest(p.APIKey), Provider: settings.Provider, API: p.API, Endpoint: endpoint, Key: p.APIKey, Models: map[string]model.Settings{},
					}
				}
				// Any other address is the gateway's own network's, or would show the key to the runner's.
				if strings.HasPrefix(endpoint, "https://") && key.Endpoint == endpoint && key.API == p.API {
					key.Models[m.Alias], keys[key.ID] = settings, key
				}
			}
		}
	}
	return keys
}

// syncKeys brings the runner's keys up to date: it sends those that are new, changed
// or a third through their life, and revokes those that no agent there uses. It returns those that stand.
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
		if before := c.sentKeys[id]; before.digest != now.digest || time.Since(before.at) >= c.fleet.opts.KeyLife/3 {
			c.sentKeys[id], key.ExpiresAt = now, now.at.Add(c.fleet.opts.KeyLife).UTC()
			c.Send(link.New(link.TypeKey, key))
		}
	}
	return wanted
}

// missingKeyReason says why a runner that depends on the gateway's keys has been sent none for a model, if so.
func (c *conn) missingKeyReason(alias string, sent map[string]link.Key) string {
	if !slices.Contains(c.hello.Capabilities, link.CapModelKeys) {
		return ""
	}
	reason := "it has no such model, or that is not at an https:// address"
	if !c.supports(link.CapModelKeys) {
		reason = "runners.send_keys is off"
	} else {
		for _, key := range sent {
			if _, sent := key.Models[alias]; sent {
				return ""
			}
		}
	}
	return fmt.Sprintf("runner %s has no models, and the gateway sends no key for the agent's: %s. Put providers and models in the runner's config", c.runner.Name, reason)
}

func (c *conn) renewKeys(ctx context.Context) {
	for {
		changed := c.fleet.Changed()
		c.syncKeys()
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-time.After(c.fleet.opts.KeyLife / 3):
		}
	}
}
