package guard

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"reins/internal/model/modeltest"
	"reins/internal/testkit/expect"
	"reins/internal/testkit/reinstest"
)

const allowPrivate = "fetch: {allow_private: true}"

func fetch(url string) modeltest.Call { return call("fetch_url", "url", url) }

// startSite serves on a loopback port, and counts its requests.
func startSite(t *testing.T, serve http.HandlerFunc) (url string, hits *atomic.Int64) {
	hits = new(atomic.Int64)
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		hits.Add(1)
		serve(w, r)
	}))
	t.Cleanup(s.Close)
	return s.URL, hits
}

func TestFetchRefusesThisMachineByDefault(t *testing.T) {
	g := start(t, setup{agent: allowAll})
	url, hits := startSite(t, http.NotFound)
	for _, url := range []string{url, strings.Replace(url, "127.0.0.1", "localhost", 1)} {
		expect.Contains(t, g.callTool(fetch(url)), "Error", "fetch.allow_private")
	}
	g.write("a", "alpha")
	expect.Contains(t, g.callTool(fetch("file://"+g.Workspace+"/a")), "Error", "http")
	expect.Equal(t, "requests", hits.Load(), 0)
}

func TestFetch(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		g := start(t, setup{api: api, agent: allowAll, yaml: allowPrivate})
		elsewhere, strayed := startSite(t, http.NotFound)
		url, _ := startSite(t, func(w http.ResponseWriter, r *http.Request) {
			if to, ok := map[string]string{"/near": "/page", "/far": elsewhere, "/round": "/round"}[r.URL.Path]; ok {
				http.Redirect(w, r, to, http.StatusFound)
				return
			}
			if r.URL.Path == "/gone" {
				w.WriteHeader(http.StatusGone)
			}
			_, _ = io.WriteString(w, map[string]string{
				"/page":   `<html><title>T</title><script>if (a<b) x()</script><p>Fish &amp; <a href="/chips">chips</a></p><pre>a` + "\n  b</pre>",
				"/gone":   strings.Repeat("x", 1975) + " " + secret,
				"/binary": "\x00\x01",
				"/huge":   strings.Repeat("word ", 1<<19),
			}[r.URL.Path])
		})
		expect.Equal(t, "a page", g.callTool(fetch(url+"/near")), "T\n\nFish & [chips]("+url+"/chips)\n\n```\na\n  b\n```")
		expect.Equal(t, "another host", g.callTool(fetch(url+"/far")), "The page redirects to "+elsewhere)
		expect.Equal(t, "requests to it", strayed.Load(), 0)
		for path, words := range map[string]string{
			"/round": "redirects to", "/gone": "answered 410", "/binary": "not text", "/empty": "empty", "/huge": "past the limit of 2 MiB",
		} {
			expect.Contains(t, g.callTool(fetch(url+path)), words)
		}
		g.expectModelSawNoSecret()
	})
}

func TestFetchIsNeverRepeated(t *testing.T) {
	g := start(t, setup{agent: allowAll, yaml: allowPrivate})
	url, hits := startSite(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/drop":
			panic(http.ErrAbortHandler)
		case "/hang":
			<-r.Context().Done()
		}
	})
	g.say(callsMessage(fetch(url), fetch(url+"/drop")))
	expect.Contains(t, g.results()[1], "may have arrived")
	expect.Equal(t, "requests", hits.Load(), 2)

	id := g.submit(callsMessage(fetch(url + "/hang")))
	reinstest.Until(t, "the request arrives", func() bool { return hits.Load() == 3 })
	g.Kill()
	g.Start()
	g.waitForEnd(id, "")
	expect.Contains(t, g.results()[0], "outcome is unknown")
	expect.Equal(t, "requests", hits.Load(), 3)
}
