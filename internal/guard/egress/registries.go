package egress

import (
	"cmp"
	"context"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"reins/internal/guard/policy"
)

// toolTimeout limits the wait for each package tool's answer.
const toolTimeout = 20 * time.Second

// Registries are the package registries that this machine's own tools are set to use.
type Registries struct {
	bases []*url.URL
	// Env sets a process's tools to use them. A process has its own home, and so none of the user's settings.
	Env map[string]string
}

// HasHost reports whether a host, as Request.Host names it, has a registry.
func (r Registries) HasHost(host string) bool {
	return slices.ContainsFunc(r.bases, func(base *url.URL) bool { return CanonicalHost(base.Scheme, base.Host) == host })
}

// Has reports whether a URL is in a registry. Other paths of a registry's host may be something else.
func (r Registries) Has(u *url.URL) bool {
	path, plain := policy.PlainPath(u.EscapedPath())
	return plain && slices.ContainsFunc(r.bases, func(base *url.URL) bool {
		sameHost := base.Scheme == u.Scheme && CanonicalHost(base.Scheme, base.Host) == CanonicalHost(u.Scheme, u.Host)
		return sameHost && strings.HasPrefix(path+"/", strings.TrimSuffix(base.Path, "/")+"/")
	})
}

// add notes a registry, and returns its URL without any credentials. It returns "" for anything that is
// not a web address.
func (r *Registries) add(raw string) string {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || CanonicalHost(u.Scheme, u.Host) == "" {
		return ""
	}
	base := &url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}
	r.bases = append(r.bases, base)
	return base.String()
}

// pipQuery prints pip's settings for its indexes, and its default index with the host of that one's files.
const pipQuery = `
import json
from pip._internal.commands import create_command
from pip._internal.models.index import PyPI
options, _ = create_command("download").parse_args([])
print(json.dumps({"index": options.index_url, "extra": options.extra_index_urls, "trusted": " ".join(options.trusted_hosts),
    "default": PyPI.simple_url, "files": PyPI.file_storage_domain}))`

// findRegistries asks go, npm and pip. It runs them in the root folder, so that no project's files count.
func findRegistries() Registries {
	var golang, npm, pip gjson.Result
	var tools sync.WaitGroup
	ask := func(answer *gjson.Result, argv ...string) {
		tools.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), toolTimeout)
			defer cancel()
			cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
			cmd.Dir = "/"
			cmd.WaitDelay = time.Second
			output, _ := cmd.Output() // a tool that is not installed has no registry
			*answer = gjson.ParseBytes(output)
		})
	}
	ask(&golang, "go", "env", "-json", "GOPROXY", "GOSUMDB", "GONOSUMDB")
	ask(&npm, "npm", "config", "list", "--json", "--no-update-notifier")
	ask(&pip, "python3", "-c", pipQuery)
	tools.Wait()

	// An audit would send the project's list of packages, which is not reading.
	r := Registries{Env: map[string]string{"npm_config_audit": "false"}}
	r.addGo(golang)
	for name, value := range npm.ForEach {
		if name.Str == "registry" || strings.HasSuffix(name.Str, ":registry") {
			r.setEnv("npm_config_"+name.Str, r.add(value.Str))
		}
	}
	r.addPip(pip)
	return r
}

func (r *Registries) setEnv(name, value string) {
	value = strings.TrimSpace(value)
	if value != "" {
		r.Env[name] = value
	}
}

func (r *Registries) addGo(settings gjson.Result) {
	proxies := settings.Get("GOPROXY").Str
	for _, entry := range strings.FieldsFunc(proxies, func(c rune) bool { return c == ',' || c == '|' }) {
		address := entry
		if strings.Contains(entry, ".") && !strings.Contains(entry, ":/") { // go assumes the scheme
			address = "https://" + entry
		}
		proxies = strings.Replace(proxies, entry, cmp.Or(r.add(address), entry), 1)
	}
	r.setEnv("GOPROXY", proxies)
	// GOSUMDB is "off", or a name with an optional key and an optional URL.
	sums := strings.Fields(settings.Get("GOSUMDB").Str)
	if len(sums) == 2 {
		sums[1] = r.add(sums[1])
	} else if len(sums) == 1 && sums[0] != "off" {
		name, _, _ := strings.Cut(sums[0], "+")
		r.add("https://" + name)
	}
	r.setEnv("GOSUMDB", strings.Join(sums, " "))
	r.setEnv("GONOSUMDB", settings.Get("GONOSUMDB").Str)
}

func (r *Registries) addPip(settings gjson.Result) {
	addIndex := func(index string) string {
		// An index keeps its files beside its simple listing, or on a host of their own.
		if index == settings.Get("default").Str {
			r.add("https://" + settings.Get("files").Str)
		} else {
			r.add(strings.TrimSuffix(strings.TrimSuffix(index, "/"), "/simple"))
		}
		return r.add(index)
	}
	r.setEnv("PIP_INDEX_URL", addIndex(settings.Get("index").Str))
	var extra []string
	for _, index := range settings.Get("extra").Array() {
		extra = append(extra, addIndex(index.Str))
	}
	r.setEnv("PIP_EXTRA_INDEX_URL", strings.Join(extra, " "))
	r.setEnv("PIP_TRUSTED_HOST", settings.Get("trusted").Str) // without it, pip ignores an index on plain HTTP
}
