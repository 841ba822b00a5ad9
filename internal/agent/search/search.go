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

	"reins/internal/base/wake"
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

// Periods lists the values that Query.Within accepts.
var Periods = []string{"day", "week", "month", "year"}

// Query is one search.
type Query struct {
	Text   string
	Count  int
	Within string // if set, one of Periods: the maximum age of a result
}

// Hit is one result, as plain text.
type Hit struct{ Title, URL, Date, Snippet string }

// Client queries the search service named in its Settings. The owner chose that address, so it may
// be a private one.
type Client struct {
	Settings
	UserAgent string
}

// Search returns the hits, best first. Its errors never contain the API key or the URL.
func (c Client) Search(ctx context.Context, q Query) ([]Hit, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it took over %s", timeout))
	defer cancel()
	status, body, err := c.get(ctx, q)
	// Brave's smallest plans allow one search a second.
	if status == http.StatusTooManyRequests && wake.Sleep(ctx, time.Second, nil) == nil {
		status, body, err = c.get(ctx, q)
	}
	if err != nil {
		return nil, fmt.Errorf("%s did not answer: %w", c.Provider, cmp.Or(context.Cause(ctx), err))
	}
	doc := gjson.ParseBytes(body)
	if status != http.StatusOK {
		return nil, fmt.Errorf("%s answered %d%s", c.Provider, status, c.errorDetail(status, doc))
	}
	// Brave omits the list of results when it is empty, so its answer is recognised by its type.
	if run.TooDeep(body) || !gjson.ValidBytes(body) || !doc.Get("results").IsArray() && doc.Get("type").Str != "search" {
		return nil, fmt.Errorf("the answer is not one of %s's: check search.base_url", c.Provider)
	}
	hits := c.parseHits(doc, min(q.Count, MaxHits))
	if failedEngines := doc.Get("unresponsive_engines"); hits == nil && len(failedEngines.Array()) > 0 {
		return nil, fmt.Errorf("nothing was found, and some of the instance's engines failed: %s", run.Clip(failedEngines.Raw, 300))
	}
	return hits, nil
}

func (c Client) get(ctx context.Context, q Query) (status int, body []byte, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.requestURL(q), nil)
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

func (c Client) requestURL(q Query) string {
	u, _ := url.Parse(cmp.Or(c.BaseURL, "https://api.search.brave.com")) // Check has validated it
	values := u.Query()
	path := "/search"
	values.Set("q", q.Text)
	if c.Provider == Brave {
		path = "/res/v1/web/search"
		values.Set("count", strconv.Itoa(min(q.Count, MaxHits)))
		if slices.Contains(Periods, q.Within) {
			values.Set("freshness", "p"+q.Within[:1])
		}
	} else {
		values.Set("format", "json")
		if q.Within != "" {
			values.Set("time_range", q.Within)
		}
	}
	u.Path = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), path) + path // base_url may already end in the path
	u.RawQuery = values.Encode()
	return u.String()
}

// errorDetail returns what follows the status in an error: the service's own message, and the
// setting to check.
func (c Client) errorDetail(status int, doc gjson.Result) (text string) {
	message := run.OneLine(cmp.Or(doc.Get("error.detail").Str, doc.Get("error").Str), 300)
	if c.APIKey != "" {
		message = strings.ReplaceAll(message, c.APIKey, "[the API key]")
	}
	if message != "" {
		text = ": " + message
	}
	badKey := status == http.StatusUnauthorized || status == http.StatusForbidden || strings.Contains(doc.Get("error.code").Str, "TOKEN")
	switch {
	case c.Provider == SearXNG && status == http.StatusForbidden:
		return text + " (add json to search.formats in the instance's settings.yml)"
	case c.Provider == SearXNG && status == http.StatusTooManyRequests:
		return text + " (the instance's limiter must let this machine pass)"
	case c.Provider == Brave && badKey:
		return text + " (check search.api_key)"
	case status == http.StatusUnauthorized, status == http.StatusNotFound, status/100 == 3:
		return text + " (check search.base_url)"
	}
	return text
}

func (c Client) parseHits(doc gjson.Result, count int) (hits []Hit) {
	fields := struct{ list, snippet, date string }{"results", "content", "publishedDate"}
	if c.Provider == Brave {
		fields.list = "web.results"
		fields.snippet = "description"
		fields.date = "page_age"
	}
	for _, r := range doc.Get(fields.list).Array() {
		// Brave sends HTML, with the matching words in <strong>. SearXNG sends plain text.
		text := func(field string, limit int) string {
			value := r.Get(field).Str
			if c.Provider == Brave {
				value = html.UnescapeString(strings.NewReplacer("<strong>", "", "</strong>", "").Replace(value))
			}
			return run.OneLine(value, limit)
		}
		if address := run.OneLine(r.Get("url").Str, 2048); address != "" && len(hits) < count {
			day := run.Head(r.Get(fields.date).Str, len(time.DateOnly))
			hits = append(hits, Hit{Title: text("title", 200), URL: address, Date: day, Snippet: text(fields.snippet, 500)})
		}
	}
	return hits
}
