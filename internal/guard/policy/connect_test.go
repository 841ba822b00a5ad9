package policy_test

import (
	"net/url"
	"path"
	"strings"
	"testing"

	"reins/internal/core/run"
	"reins/internal/guard/policy"
	"reins/internal/testkit/expect"
)

func TestMatchHost(t *testing.T) {
	for pair, want := range map[string]bool{
		"example.com example.com": true, "Example.com. example.com": true, "example.com:443 example.com": true, "example.com:81 example.com:81": true,
		"example.com:* example.com:81": true, "*.example.com a.b.example.com": true, "[::1]:81 [::1]:81": true, "::1 ::1": true,
		"example.com example.com:81": false, "example.com:81 example.com": false, "example.com:81 example.com:811": false,
		"*.example.com example.com": false, "*.example.com badexample.com": false, "example.com example.com.test": false, "::1 [::1]:81": false,
	} {
		pattern, host, _ := strings.Cut(pair, " ")
		expect.Equal(t, pair, policy.MatchHost(pattern, host), want)
	}
}

func TestConnectRules(t *testing.T) {
	p := run.Policy{Default: run.Allow, Rules: []run.Rule{
		{Action: run.ActionConnect, Effect: run.Allow, Host: "api.test", Method: "GET", Path: "/repos/**"},
		{Action: run.ActionConnect, Effect: run.Deny, Host: "api.test", Path: "/repos/private/**"},
		{Action: run.ActionConnect, Effect: run.Deny, Host: "bad.test"},
		{Action: run.ActionConnect, Effect: run.Allow, Host: policy.Packages},
	}}
	get := func(path string) policy.Connection {
		return policy.Connection{Method: "GET", Path: path, Reading: true}
	}
	for _, c := range []struct {
		host string
		policy.Connection
		want run.Effect
	}{
		{"other.test", policy.Connection{}, run.Ask},
		{"bad.test:8443", policy.Connection{}, run.Deny},
		{"api.test", policy.Connection{}, run.Ask},
		{"api.test", get("/repos/a"), run.Allow},
		{"api.test:8443", get("/repos/a"), run.Ask},
		{"api.test", get("/user"), run.Ask},
		{"api.test", get("/repos/%70rivate/a"), run.Deny},
		{"api.test", get("/repos/a/../private/a"), run.Ask},
		{"api.test", get("/repos/a%2fb"), run.Ask},
		{"api.test", get("/repos//private/a"), run.Ask},
		{"api.test", policy.Connection{Method: "GET", Path: "/repos/a"}, run.Ask},
		{"api.test", policy.Connection{Method: "POST", Path: "/repos/a"}, run.Ask},
		{"mirror.test", policy.Connection{Method: "GET", Path: "/a", Reading: true, ToRegistry: true}, run.Allow},
		{"mirror.test", policy.Connection{Method: "PUT", Path: "/a", ToRegistry: true}, run.Ask},
		{"mirror.test", policy.Connection{ToRegistry: true}, run.Ask},
	} {
		got := policy.Evaluate(p, policy.Request{Action: run.ActionConnect, Host: c.host, Connection: c.Connection})
		expect.Equal(t, c.host+" "+c.Method+" "+c.Path, got.Effect, c.want)
	}
}

// A plain path stays the same if a server cleans it, or unescapes it again.
func FuzzPlainPath(f *testing.F) {
	for _, seed := range []string{"", "/a/b/", "/a/%2e%2e/b", "/a/..;/b", "/%252e", `/a\b`, "/a/.", "a", "/%zz", "/a%00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, escaped string) {
		if plain, ok := policy.PlainPath(escaped); ok {
			expect.Equal(t, "cleaned", strings.TrimSuffix(path.Clean("/"+plain), "/"), strings.TrimSuffix(plain, "/"))
			expect.Equal(t, "unescaped", expect.Must(url.PathUnescape(plain)), plain)
		}
	})
}

func FuzzMatchHost(f *testing.F) {
	for _, seed := range []string{"a.example.com", "A.example.com.:443", "example.com", "a.example.com:81", "a.example.com.test", "[::1]:80"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, host string) {
		if !policy.MatchHost("*.example.com", host) {
			return
		}
		name := strings.TrimRight(strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(host), ":443"), ":80"), ":].")
		expect.Equal(t, host+" is in the domain", strings.HasSuffix(name, ".example.com"), true)
	})
}
