package config

import (
	"reflect"
	"slices"
)

// startupKeys are the keys that are read only at start.
var startupKeys = []string{
	"listen", "public_url", "data_dir", "database", "secret_key", "auth", "limits", "retention",
	"approvals", "bridge", "webhooks", "forges", "runners", "node",
}

func (c *Config) eachStartupKey(other *Config, visit func(key string, next, current reflect.Value)) {
	for field, next := range reflect.ValueOf(c).Elem().Fields() {
		if key := field.Tag.Get("json"); slices.Contains(startupKeys, key) {
			visit(key, next, reflect.ValueOf(other).Elem().FieldByIndex(field.Index))
		}
	}
}

// Unreloadable names the keys that differ from those in use, and are read only at start.
func (c *Config) Unreloadable(running *Config) (keys []string) {
	c.eachStartupKey(running, func(key string, next, current reflect.Value) {
		if !reflect.DeepEqual(next.Interface(), current.Interface()) {
			keys = append(keys, key)
		}
	})
	return keys
}

// Over returns the config with those keys as they are in use.
func (c Config) Over(running *Config) *Config {
	c.eachStartupKey(running, func(_ string, next, current reflect.Value) { next.Set(current) })
	return &c
}
