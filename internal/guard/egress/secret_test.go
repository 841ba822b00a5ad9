package egress

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"reins/internal/testkit/expect"
)

func basic(credentials string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
}

func TestAPlaceholderIsSwapped(t *testing.T) {
	seen := make(chan string, 1)
	inQuery := token
	inQuery.InQuery = true
	f := start(t, func(_ http.ResponseWriter, r *http.Request) {
		seen <- r.Header.Get("Authorization") + r.URL.Query().Get("key") + r.Header.Get("Proxy-Authorization")
	}, inQuery)
	for given, want := range map[string]string{
		"Bearer " + placeholder:                        "Bearer " + value,
		basic("x-access-token:" + placeholder):         basic("x-access-token:" + value), // as git sends it
		basic(placeholder + ":"):                       basic(value + ":"),
		basic(placeholder):                             basic(value),
		strings.TrimRight(basic(placeholder+":"), "="): basic(value + ":"),
	} {
		f.do("GET", api, nil, "Authorization", given, "Proxy-Authorization", "mine")
		expect.Equal(t, given, <-seen, want)
	}
	f.do("GET", api+"?key="+placeholder, nil)
	expect.Equal(t, "in the query", <-seen, value)
	for _, r := range f.requests() {
		expect.Equal(t, "what policy is told", fmt.Sprint(r.Secrets, r.Reading, r.OtherCredential), "[TOKEN] true false")
	}
}

func TestAPlaceholderElsewhereIsRefusedWithTheReason(t *testing.T) {
	f := start(t, func(_ http.ResponseWriter, r *http.Request) {
		if _, err := io.ReadAll(r.Body); err == nil {
			t.Errorf("%s %s was sent whole", r.Method, r.URL)
		}
	}, token)
	for _, c := range []struct{ response, reason string }{
		{f.do("GET", "https://other.example.com", nil, "Authorization", placeholder), "TOKEN may go only to api.example.com"},
		{f.do("GET", api+":8443", nil, "Authorization", basic("a:"+placeholder)), "TOKEN may go only to api.example.com"},
		{f.do("GET", "http://"+apiHost, nil, "Authorization", placeholder), "only over https"},
		{f.do("GET", api+"/bot"+placeholder, nil), "in its path"},
		{f.do("GET", api+"?key="+placeholder, nil), "in_query: true"},
		{f.do("GET", api, nil, placeholder, "a"), "in the name of a header"},
		{f.do("GET", api, nil, "Authorization", PlaceholderPrefix+strings.Repeat("a", 26)), "from an earlier run"},
		{f.do("POST", api, strings.NewReader("key="+placeholder)), "in its body"},
	} {
		expect.Contains(t, c.response, "403", c.reason)
	}
	expect.Same(t, f.requests(), nil)
	expect.Contains(t, f.do("POST", api, iotest.HalfReader(strings.NewReader("of unknown length "+placeholder))), "403", "in its body")
	expect.Contains(t, f.do("POST", api, strings.NewReader(strings.Repeat(" ", heldBodyBytes)+placeholder)), "403", "in its body")
}

func TestAnotherCredentialIsNoticed(t *testing.T) {
	const theirs = "theirs-0123456789abcdef"
	f := start(t, hello, token)
	for _, c := range []struct {
		query, name, value string
		want               bool
	}{
		{"?author=a&pageToken=b&next_token=c", "Accept", "*/*", false},
		{"", "Authorization", basic("somebody.with.a.long.name@example.com:" + placeholder), false},
		{"", "Authorization", basic(theirs + ":" + placeholder), true},
		{"", "Authorization", "Bearer " + theirs, true},
		{"", "Cookie", "a=b", true},
		{"?access%5Ftoken=" + theirs, "Accept", "*/*", true},
		{"?a=b;api_key=" + theirs, "Accept", "*/*", true},
	} {
		f.do("GET", api+c.query, nil, "X-Api-Key", placeholder, c.name, c.value)
		expect.Equal(t, fmt.Sprint(c), f.requests()[0].OtherCredential, c.want)
	}
}

// Whatever a request holds, the value goes only into headers for its own host, and no placeholder is left.
func FuzzPlaceholders(f *testing.F) {
	f.Add("Authorization", "Bearer "+placeholder, "a=b", true)
	f.Add("Authorization", basic("a:"+placeholder), "", false)
	f.Add("A", placeholder+placeholder, "key="+placeholder, true)
	f.Add("A", "", placeholder+"=a;b", true)
	f.Fuzz(func(t *testing.T, name, header, query string, toItsHost bool) {
		if name == "Proxy-Authorization" || strings.Contains(name+header+query, "7f3a9c51") {
			return
		}
		r := &http.Request{Header: http.Header{name: {header}}, URL: &url.URL{Scheme: "https", RawQuery: query}}
		req := Request{Host: map[bool]string{true: apiHost, false: "other.example.com"}[toItsHost], URL: r.URL}
		s, err := (&Client{Secrets: []Secret{token}}).prepareSecrets(r, &req)
		if err != nil {
			expect.Equal(t, err.Error(), errors.Is(err, errPlaceholder), true)
			return
		}
		s.apply(r)
		decoded, _ := parseBasic(r.Header.Get(name))
		sent := fmt.Sprint(r.Header, decoded)
		expect.Lacks(t, sent+" "+r.URL.RawQuery, placeholder)
		expect.Lacks(t, r.URL.RawQuery, "7f3a9c51")
		if strings.Contains(sent, value) && (!toItsHost || len(req.Secrets) == 0) {
			t.Errorf("the value was sent in %+v", req)
		}
	})
}

func FuzzPlaceholderInBody(f *testing.F) {
	f.Add([]byte("a"+placeholder+"b"), uint8(0))
	f.Add([]byte(placeholder[:len(placeholder)-1]+"!"), uint8(7))
	f.Fuzz(func(t *testing.T, body []byte, size uint8) {
		check := new(placeholderCheck)
		refused := false
		for chunk := range slices.Chunk(body, int(size)+1) {
			_, err := check.Write(chunk)
			refused = refused || err != nil
		}
		expect.Equal(t, "refused", refused, anyPlaceholder().Match(body))
	})
}
