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

	"golang.org/x/net/html"

	"reins/internal/guard/address"
	"reins/internal/run"
	"reins/internal/workspace"
)

const (
	fetchTimeout  = 30 * time.Second
	maxFetchBytes = 2 << 20
	maxRedirects  = 5
)

var fetchURL = describe("fetch_url", "Get a web page as text. It may need a person's approval.", required("url", "string", "http or https"))

type fetchInput struct {
	URL string `json:"url"`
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
			Do:     func(ctx context.Context) (string, error) { return fetch(ctx, guard, u, userAgent) },
		}, nil
	})
}

func fetch(ctx context.Context, guard address.Guard, u *url.URL, userAgent string) (string, error) {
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
	text := string(body[:min(len(body), maxFetchBytes)])
	if sniffed := http.DetectContentType(body); !strings.HasPrefix(sniffed, "text/") {
		return "", fmt.Errorf("the page is %s, not text", sniffed)
	}
	if strings.Contains(resp.Header.Get("Content-Type"), "html") {
		text = readable(text, resp.Request.URL)
	}
	if len(body) > maxFetchBytes {
		text += fmt.Sprintf("\n[the page goes on past the limit of %d MiB]", maxFetchBytes>>20)
	}
	if resp.StatusCode/100 != 2 {
		return "", fmt.Errorf("the server answered %d\n%s", resp.StatusCode, workspace.Excerpt(text, 2000))
	}
	return cmp.Or(text, "(the page is empty)"), nil
}

// readable reduces a page to its words and links.
func readable(page string, base *url.URL) string {
	var out strings.Builder
	var skipping, link string
	pre := false
	for tokens := html.NewTokenizer(strings.NewReader(page)); tokens.Next() != html.ErrorToken; {
		switch t := tokens.Token(); {
		case skipping != "":
			if t.Type == html.EndTagToken && t.Data == skipping {
				skipping = ""
			}
		case t.Type == html.TextToken && pre:
			out.WriteString(t.Data)
		case t.Type == html.TextToken:
			out.WriteString(strings.ReplaceAll(t.Data, "\n", " "))
		case t.Type == html.StartTagToken && strings.Contains(" script style svg template noscript ", " "+t.Data+" "):
			skipping = t.Data
		case t.Data == "a":
			if link != "" && out.Len() < maxFetchBytes {
				out.WriteString(" <" + link + ">")
			}
			link = target(t, base)
		case t.Data == "td" || t.Data == "th":
			out.WriteString(" ")
		case strings.Contains(" p div br li tr pre title h1 h2 h3 h4 h5 h6 dt dd section article blockquote ", " "+t.Data+" "):
			pre = t.Data == "pre" && t.Type == html.StartTagToken || t.Data != "pre" && pre
			out.WriteString("\n")
		}
	}
	var lines []string
	for line := range strings.Lines(out.String()) {
		if line = strings.TrimRight(line, " \t\r\n"); line != "" {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "\n")
}

func target(a html.Token, base *url.URL) string {
	for _, attr := range a.Attr {
		if attr.Key == "href" && !strings.HasPrefix(attr.Val, "#") {
			if u, err := base.Parse(attr.Val); err == nil && strings.HasPrefix(u.Scheme, "http") {
				return u.String()
			}
		}
	}
	return ""
}
