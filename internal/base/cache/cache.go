// Package cache keeps a bounded number of values that can be fetched or computed again.
package cache

import (
	"cmp"
	"sync"
)

// DefaultSize is the number of values that a Cache keeps if its Size is not set.
const DefaultSize = 4096

// Cache is a map that evicts an arbitrary entry when it is full. The zero value is ready, and it is
// safe for concurrent use.
type Cache[K comparable, V any] struct {
	Size int

	mu     sync.RWMutex
	values map[K]V
}

// Get returns the value for a key, if the cache still has it.
func (c *Cache[K, V]) Get(key K) (value V, ok bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	value, ok = c.values[key]
	return value, ok
}

// Set stores a value.
func (c *Cache[K, V]) Set(key K, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.values == nil {
		c.values = map[K]V{}
	}
	delete(c.values, key)
	for other := range c.values {
		if len(c.values) < cmp.Or(c.Size, DefaultSize) {
			break
		}
		delete(c.values, other)
	}
	c.values[key] = value
}
