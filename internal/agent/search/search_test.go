package search

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"reins/internal/testkit/expect"
)

func TestSearch(t *testing.T) {
	const braveURI = "/res/v1/web/search?count=1&freshness=pw&q=a+%26+b"
	const searxURI = "/search?format=json&q=a+%26+b&time_range=week"
	for _, c := range []struct {
		provider   Provider
		status     int
		body, want string
	}{
		{Brave, 200, `{"type":"search","web":{"results":[{"title":"A &amp; B","url":"u","page_age":"2026-01-02T03:04:05",` +
			`"description":"<strong>a</strong>\n&lt;b&gt;"},{"url":"v"}]}}`,
			"[{A & B u 2026-01-02 a <b>}] <nil>"},
		{Brave, 200, `{"type":"search"}`, "[] <nil>"},
		{Brave, 422, `{"error":{"code":"SUBSCRIPTION_TOKEN_INVALID","detail":"secret is wrong"}}`, "422: [the API key] is wrong (check search.api_key)"},
		{Brave, 302, ``, "302 (check search.base_url)"},
		{SearXNG, 200, `{"results":[{"title":"<b>","url":"u","content":"c","publishedDate":null}],"unresponsive_engines":[["x","timeout"]]}`,
			"[{<b> u  c}] <nil>"},
		{SearXNG, 200, `{"results":[],"unresponsive_engines":[["x","CAPTCHA"]]}`, "CAPTCHA"},
		{SearXNG, 200, `<html>`, "check search.base_url"},
		{SearXNG, 403, `<html>`, "search.formats"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if want := map[Provider]string{Brave: braveURI, SearXNG: searxURI}[c.provider]; r.RequestURI != want {
				t.Errorf("asked for %s, want %s", r.RequestURI, want)
			}
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}))
		client := Client{Settings: Settings{Provider: c.provider, APIKey: "secret", BaseURL: server.URL + "/"}}
		hits, err := client.Search(t.Context(), Query{Text: "a & b", Count: 1, Within: "week"})
		expect.Contains(t, fmt.Sprint(hits, " ", err), c.want)
		server.Close()
	}
}
