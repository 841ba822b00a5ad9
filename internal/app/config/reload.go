package config

import (
	"reflect"
	"slices"
)

// fixed are the keys that are read only at start.
var fixed = []string{
	"listen", "public_url", "data_dir", "database", "secret_key", "auth", "limits", "retention",
	"approvals", "bridge", "webhooks", "forges", "runners", "node",
}

func (c *Config) eachFixed(other *Config, visit func(key string, mine, theirs reflect.Value)) {
	for field, mine := range reflect.ValueOf(c).Elem().Fields() {
		if key := field.Tag.Get("json"); slices.Contains(fixed, key) {
			visit(key, mine, reflect.ValueOf(other).Elem().FieldByIndex(field.Index))
		}
	}
}

// Unreloadable names the keys that differ from those in use, and are read only at start.
func (c *Config) Unreloadable(inUse *Config) (keys []string) {
	c.eachFixed(inUse, func(key string, mine, theirs reflect.Value) {
		if !reflect.DeepEqual(mine.Interface(), theirs.Interface()) {
			keys = append(keys, key)
		}
	})
	return keys
}

// Over returns the config with those keys as they are in use.
func (c Config) Over(inUse *Config) *Config {
	c.eachFixed(inUse, func(_ string, mine, theirs reflect.Value) { mine.Set(theirs) })
	return &c
}
