package runner

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"reins/internal/base/wake"
	"reins/internal/model"
	"reins/internal/wire/link"
)

const maxKeys = 64

// keyring holds the model keys that the gateway has sent. They stay in memory, and are never
// written to disk.
type keyring struct {
	catalog *model.Catalog // nil if the runner has models of its own
	learn   func(...string)
	// synced is closed, by markSynced, once the gateway has sent all its keys for the first time.
	synced     chan struct{}
	markSynced func()

	mu   sync.Mutex
	keys map[string]heldKey
}

type heldKey struct {
	link.Key
	expiry *time.Timer
}

// apply sets or revokes a key, and updates the model catalog.
func (k *keyring) apply(key link.Key) error {
	provider := model.Provider{API: key.API, BaseURL: key.Endpoint, APIKey: key.Key}
	k.mu.Lock()
	defer k.mu.Unlock()
	before, held := k.keys[key.ID]
	switch {
	case key.Op == link.KeyRevoke:
		k.drop(key.ID)
		return nil
	case k.catalog == nil:
		return errors.New("this runner has models of its own")
	case key.Op != link.KeySet || key.ID != link.Digest(key.Key) || !held && len(k.keys) == maxKeys:
		return errors.New("it is malformed, or one too many")
	case !strings.HasPrefix(key.Endpoint, "https://") || provider.Check() != nil:
		return errors.New("its endpoint is not an https:// URL of a known API")
	case !time.Now().Before(key.ExpiresAt):
		return errors.New("it has expired: check this machine's clock")
	case held:
		before.expiry.Stop()
	case k.keys == nil:
		k.keys = map[string]heldKey{}
	}
	k.keys[key.ID] = heldKey{key, time.AfterFunc(time.Until(key.ExpiresAt), func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.keys[key.ID].ExpiresAt.Equal(key.ExpiresAt) {
			k.drop(key.ID)
		}
	})}
	before.ExpiresAt = key.ExpiresAt
	if !reflect.DeepEqual(before.Key, key) {
		k.learn(key.Key)
		k.publish()
	}
	return nil
}

// drop removes a key. The caller holds k.mu.
func (k *keyring) drop(id string) {
	if key, held := k.keys[id]; held {
		key.expiry.Stop()
		delete(k.keys, id)
		k.publish()
	}
}

// publish replaces the catalog's models with those of the current keys. The caller holds k.mu.
func (k *keyring) publish() {
	providers := map[string]model.Provider{}
	models := map[string]model.Settings{}
	for id, key := range k.keys {
		providers[key.Provider] = model.Provider{API: key.API, BaseURL: key.Endpoint, APIKey: key.Key.Key, Valid: func() bool { return k.isValid(id) }}
		for alias, settings := range key.Models {
			settings.Provider = key.Provider
			models[alias] = settings
		}
	}
	k.catalog.Replace(providers, models)
}

// isValid checks a key's expiry against the wall clock, because timers do not advance while a
// laptop sleeps.
func (k *keyring) isValid(id string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return time.Now().Before(k.keys[id].ExpiresAt)
}

func (k *keyring) ids() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Collect(maps.Keys(k.keys))
}

func (k *keyring) clear() {
	for _, id := range k.ids() {
		_ = k.apply(link.Key{Op: link.KeyRevoke, ID: id})
	}
}

// waitForSync waits up to timeout for the gateway's keys, unless the runner has its own models. Runs
// resume after a restart, but their keys were lost with the process.
func (k *keyring) waitForSync(ctx context.Context, timeout time.Duration) error {
	if k.catalog == nil {
		return nil
	}
	return wake.Sleep(ctx, timeout, k.synced)
}
