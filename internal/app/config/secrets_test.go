package config

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"reins/internal/core/run"
	"reins/internal/model"
	"reins/internal/testkit/expect"
)

func TestSecretsOfMCPServers(t *testing.T) {
	t.Parallel()
	const inPath = "0aaaaaaaaaaaaaaaaaaaaaaaa"
	c := Config{Agents: map[string]run.Agent{"a": {MCP: map[string]run.MCPServer{
		"hosted": {
			URL:     "https://mcp.example/s/" + inPath + "/mcp?api_key=1&v=2",
			Headers: map[string]string{"Authorization": "Bearer 2", "X-Api-Key": "3", "X-Region": "north"},
		},
		"local": {
			Env: map[string]string{"API_TOKEN": "4", "MODE": "quick"},
			Command: []string{
				"npx", "-y", "some-server", "--token", "5", "--api-key=6", "--header", "Authorization: Bearer 7",
				"postgres://me:8@db", "--db=redis://:9@cache", "--author", "me", "--no-token", "--port", "80",
			},
		},
	}}}}
	if got := slices.Compact(slices.Sorted(slices.Values(c.Secrets()))); !slices.Equal(got, []string{inPath, "1", "2", "3", "4", "5", "6", "7", "8", "9"}) {
		t.Errorf("got %q", got)
	}
}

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

func TestAVariableIsASecretIfItsOwnNameSaysSo(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), FileName)
	expect.OK(t, os.WriteFile(file, []byte(`agents: {main: {env: {GH_PAT: "${MY_TOKEN}", A: "${KEY_FILE}", B: "${REGION}"}}}`), 0o600))
	c, err := Load(Source{File: file, DataDir: t.TempDir(), Env: func(name string) (string, bool) {
		value, set := map[string]string{"MY_TOKEN": "1", "KEY_FILE": "2", "REGION": "3"}[name]
		return value, set
	}})
	expect.OK(t, err)
	expect.Same(t, c.Secrets(), []string{"1"})
}
