package egress

import (
	"net/url"
	"testing"

	"github.com/tidwall/gjson"

	"reins/internal/testkit/expect"
)

func TestRegistries(t *testing.T) {
	r := Registries{Env: map[string]string{}}
	r.addGo(gjson.Parse(`{"GOPROXY": "https://me:pw@mirror.example.com/go|bare.example.com,direct", "GOSUMDB": "sums.example.com+key"}`))
	r.addPip(gjson.Parse(`{"index": "https://index.example.com/simple", "default": "https://index.example.com/simple", "files": "files.example.com",
		"extra": ["http://me:pw@mirror.example.com:81/py/simple/"], "trusted": "mirror.example.com"}`))
	expect.Same(t, r.Env, map[string]string{
		"GOPROXY": "https://mirror.example.com/go|https://bare.example.com,direct", "GOSUMDB": "sums.example.com+key",
		"PIP_INDEX_URL": "https://index.example.com/simple", "PIP_EXTRA_INDEX_URL": "http://mirror.example.com:81/py/simple/",
		"PIP_TRUSTED_HOST": "mirror.example.com",
	})
	for raw, want := range map[string]bool{
		"https://mirror.example.com/go/a/@v/list": true, "https://MIRROR.example.com:443/go/@a%2fb": true, "https://bare.example.com/a": true,
		"https://sums.example.com/latest": true, "https://files.example.com/a.whl": true, "http://mirror.example.com:81/py/packages/a.whl": true,
		"https://mirror.example.com/gopher": false, "https://mirror.example.com/go/../admin": false, "https://mirror.example.com/go/%2e%2e%2fadmin": false,
		"http://mirror.example.com/go/a": false, "https://mirror.example.com:444/go/a": false, "https://index.example.com/account": false,
	} {
		expect.Equal(t, raw, r.Has(expect.Must(url.Parse(raw))), want)
	}
}

func TestAMissingToolHasNoRegistry(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	expect.Same(t, findRegistries().bases, nil)
}
