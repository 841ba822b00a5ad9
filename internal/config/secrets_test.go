package config

import (
	"slices"
	"testing"

	"reins/internal/model"
	"reins/internal/run"
)

func TestSecrets(t *testing.T) {
	t.Parallel()
	c := Config{
		Auth: Auth{Token: "1"}, Database: "postgres://postgres:postgres@db/reins?sslmode=disable&sslpassword=2",
		Providers: map[string]model.Provider{"p": {APIKey: "3", BaseURL: "https://me:4@models.example/v1?key=5&version=9"}},
		Agents:    map[string]run.Agent{"a": {Token: "6", Env: map[string]string{"GH_TOKEN": "7", "CACHE": "redis://:8@cache", "GOFLAGS": "-mod=mod"}}},
	}
	if got := slices.Sorted(slices.Values(c.Secrets())); !slices.Equal(got, []string{"1", "2", "3", "4", "5", "6", "7", "8"}) {
		t.Errorf("got %q", got)
	}
}
