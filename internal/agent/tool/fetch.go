package tool

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"reins/internal/core/run"
	"reins/internal/guard/address"
	"reins/internal/host/workspace"
)

const (
	fetchTimeout  = 30 * time.Second
	maxFetchBytes = 2 << 20
	maxRedirects  = 5
)

var fetchURL = describe("fetch_url", "Get a web page as text. It may need a person's approval.",
	required("url", "string", "http or https"),
	optional("all", "boolean", "keep menus and footers"))

type fetchInput struct {
	URL string `json:"url"`
	All flag   `json:"all"`
}

// Fetch returns the tool that gets web pages.
func Fetch(guard address.Guard, userAgent string) Tool {
	return bind(fetchURL, false, func(in fetchInput) (Plan, error) {
		raw, _, _ := strings.Cut(in.URL, "#")
		u, err := guard.CheckURL(raw)
		if err != nil {
			return Plan{}, err
		}
		return Plan{
			Intent: run.Intent{Action: run.ActionFetchURL, Host: u.Hostname(), Summary: "GET " + u.String()},
			Do:     func(ctx context.Context) (string, error) { return fetch(ctx, guard, u, userAgent, bool(in.All)) },
		}, nil
	})
}

func fetch(ctx context.Context, guard address.Guard, u *url.URL, userAgent string, all bool) (string, error) {
	// With no connection reused, the transport never repeats a request by itself.
	transport := guard.Transport()
	transport.DisableKeepAlives = true
	client := http.Client{Transport: transport, Timeout: fetchTimeout, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		// Policy has judged this host, and no other.
		if len(via) > maxRedirects || !strings.EqualFold(next.URL.Host, u.Host) {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return "", err
	}
	req.Header.Set("User-Agent", userAgent)
	req.Header.Set("Accept", "text/markdown, text/html;q=0.9, */*;q=0.8")
	resp, err := client.Do(req)
	if err != nil {
		return "", fmt.Errorf("%w; the request may have arrived all the same", err)
	}
	defer func() { _ = resp.Body.Close() }()
	if next, err := resp.Location(); err == nil && resp.StatusCode/100 == 3 {
		return "The page redirects to " + workspace.Excerpt(next.String(), 2048), nil
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxFetchBytes+1))
	if err != nil {
		return "", err
	}
	declared, sniffed := resp.Header.Get("Content-Type"), http.DetectContentType(body)
	if !strings.HasPrefix(sniffed, "text/") {
		return "", fmt.Errorf("the page is %s, not text", sniffed)
	}
	text, err := decodePage(body[:min(len(body), maxFetchBytes)], declared)
	if err != nil {
		return "", err
	}
	if strings.Contains(strings.ToLower(cmp.Or(declared, sniffed)), "html") {
		text = readable(text, resp.Request.URL, all)
	}
	if len(body) > maxFetchBytes {
		text += fmt.Sprintf("\n[the page goes on past the limit of %d MiB]", maxFetchBytes>>20)
	}
	if resp.StatusCode/100 != 2 {
		return "", fmt.Errorf("the server answered %d\n%s", resp.StatusCode, workspace.Excerpt(text, 2000))
	}
	return cmp.Or(text, "(the page is empty)"), nil
}
