package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/net/html"

	"reins/internal/core/run"
)

const (
	// MaxQuery is Brave's limit, in characters.
	MaxQuery = 400
	// MaxHits is the most that one search returns.
	MaxHits = 10

	timeout       = 20 * time.Second
	maxReplyBytes = 4 << 20
)

// Periods are what Query.Within may be.
var Periods = []string{"day", "week", "month", "year"}

// Query is one search.
type Query struct {
	Text   string
	Count  int
	Within string // only what is this recent, if set
}

// Hit is one result, as plain text.
type Hit struct{ Title, URL, Date, Snippet string }

// Client asks the service that its Settings name. The owner chose that address, so
// it may be a private one.
type Client struct {
	Settings
	UserAgent string
}

// Search returns the best hits first. Its errors hold no secret.
func (c Client) Search(ctx context.Context, q Query) ([]Hit, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it took over %s", timeout))
	defer cancel()
	status, body, err := c.get(ctx, q)
	if status == http.StatusTooManyRequests { // Brave's smallest plans take one search a second
		select {
		case <-time.After(time.Second):
			status, body, err = c.get(ctx, q)
		case <-ctx.Done():
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s did not answer: %w", c.Provider, cmp.Or(context.Cause(ctx), err))
	}
	doc := gjson.ParseBytes(body)
	if status != http.StatusOK {
		return nil, fmt.Errorf("%s answered %d%s", c.Provider, status, c.explain(status, doc))
	}
	// Brave leaves its list out when there is nothing in it.
	if run.TooDeep(body) || !gjson.ValidBytes(body) || !doc.Get("results").IsArray() && doc.Get("type").Str != "search" {
		return nil, fmt.Errorf("the answer is not one of %s's: check search.base_url", c.Provider)
	}
	hits := c.hits(doc, min(q.Count, MaxHits))
	if down := doc.Get("unresponsive_engines"); hits == nil && len(down.Array()) > 0 {
		return nil, fmt.Errorf("nothing was found, and some of the instance's engines failed: %s", run.Clip(down.Raw, 300))
	}
	return hits, nil
}

func (c Client) get(ctx context.Context, q Query) (status int, body []byte, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.address(q), nil)
	if err != nil {
		return 0, nil, errors.New("search.base_url is not a URL")
	}
	req.Header.Set("Accept", "application/json")
	req.Header.Set("User-Agent", c.UserAgent)
	if c.Provider == Brave {
		req.Header.Set("X-Subscription-Token", c.APIKey)
	}
	// A redirect would carry the key, or the query, to another host.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := client.Do(req)
	if err != nil {
		return 0, nil, errors.Unwrap(err) // without the URL
	}
	defer func() { _ = resp.Body.Close() }()
	body, err = io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes))
	return resp.StatusCode, body, err
}

func (c Client) address(q Query) string {
	u, _ := url.Parse(cmp.Or(c.BaseURL, "https://api.search.brave.com")) // Check has seen it
	values, path := u.Query(), "/search"
	values.Set("q", q.Text)
	if c.Provider == Brave {
		path = "/res/v1/web/search"
		values.Set("count", strconv.Itoa(min(q.Count, MaxHits)))
		if slices.Contains(Periods, q.Within) {
			values.Set("freshness", "p"+q.Within[:1])
		}
	} else if values.Set("format", "json"); q.Within != "" {
		values.Set("time_range", q.Within)
	}
	u.Path, u.RawQuery = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), path)+path, values.Encode()
	return u.String()
}

// explain finishes the sentence about a refusal.
func (c Client) explain(status int, doc gjson.Result) (text string) {
	said := plain(cmp.Or(doc.Get("error.detail").Str, doc.Get("error").Str), 300)
	if c.APIKey != "" {
		said = strings.ReplaceAll(said, c.APIKey, "[the API key]")
	}
	if said != "" {
		text = ": " + said
	}
	switch {
	case c.Provider == SearXNG && status == http.StatusForbidden:
		return text + " (add json to search.formats in the instance's settings.yml)"
	case c.Provider == SearXNG && status == http.StatusTooManyRequests:
		return text + " (the instance's limiter must let this machine pass)"
	case c.Provider == Brave && (status == http.StatusUnauthorized || status == http.StatusForbidden || strings.Contains(doc.Get("error.code").Str, "TOKEN")):
		return text + " (check search.api_key)"
	case status == http.StatusUnauthorized, status == http.StatusNotFound, status/100 == 3:
		return text + " (check search.base_url)"
	}
	return text
}

func (c Client) hits(doc gjson.Result, count int) (hits []Hit) {
	list, snippet, date := "results", "content", "publishedDate"
	if c.Provider == Brave {
		list, snippet, date = "web.results", "description", "page_age"
	}
	for _, r := range doc.Get(list).Array() {
		// Brave marks the words that matched, and escapes the rest. SearXNG sends plain text.
		text := func(field string, limit int) string {
			if c.Provider == Brave {
				return plain(html.UnescapeString(strings.NewReplacer("<strong>", "", "</strong>", "").Replace(r.Get(field).Str)), limit)
			}
			return plain(r.Get(field).Str, limit)
		}
		if address := plain(r.Get("url").Str, 2048); address != "" && len(hits) < count {
			hits = append(hits, Hit{Title: text("title", 200), URL: address, Date: run.Head(r.Get(date).Str, len(time.DateOnly)), Snippet: text(snippet, 500)})
		}
	}
	return hits
}

func plain(text string, limit int) string {
	return run.OneLine(text, limit)
}
