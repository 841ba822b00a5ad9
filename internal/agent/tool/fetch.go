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

	"golang.org/x/net/html/charset"

	"reins/internal/base/plaintext"
	"reins/internal/core/run"
	"reins/internal/guard/address"
	"reins/internal/host/workspace"
)

const (
	fetchTimeout  = 30 * time.Second
	maxFetchBytes = 2 << 20
	maxRedirects  = 5
)

var fetchURL = toolSpec("fetch_url", "Get a web page as text. It may need a person's approval.",
	required("url", "string", "http or https"),
	optional("all", "boolean", "keep menus and footers"))

type fetchInput struct {
	URL string      `json:"url"`
	All lenientBool `json:"all"`
}

// Fetch returns the tool that gets web pages.
func Fetch(guard address.Guard, userAgent string) Tool {
	return newTool(fetchURL, false, func(in fetchInput) (Plan, error) {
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
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout) // covers the conversion too
	defer cancel()
	// With no connection reused, the transport never repeats a request by itself.
	transport := guard.Transport()
	transport.DisableKeepAlives = true
	client := http.Client{Transport: transport, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		// Policy has allowed only this host.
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
	text, isHTML, err := decodeBody(body, resp.Header.Get("Content-Type"))
	if err == nil && isHTML {
		text, err = readPage(ctx, text, resp.Request.URL, all)
	}
	if err != nil {
		return "", err
	}
	if len(body) > maxFetchBytes {
		text += fmt.Sprintf("\n[the page goes on past the limit of %d MiB]", maxFetchBytes>>20)
	}
	if resp.StatusCode/100 != 2 {
		return "", fmt.Errorf("the server answered %d\n%s", resp.StatusCode, workspace.Excerpt(text, 2000))
	}
	return cmp.Or(text, "(the page is empty)"), nil
}

// decodeBody decides what a response's body is, and returns its first maxFetchBytes as UTF-8.
//
// Valid UTF-8 is text whatever its label or first bytes suggest: text in another charset is almost
// never valid UTF-8, and wrong labels are common. The one exception is a PDF, which can be all ASCII.
func decodeBody(body []byte, contentType string) (text string, isHTML bool, err error) {
	sniffed := http.DetectContentType(body)
	text = run.Head(string(body), maxFetchBytes)
	isUTF8 := plaintext.IsText([]byte(text))
	labelledText := strings.HasPrefix(contentType, "text/") && !strings.Contains(text, "\x00")
	if sniffed == "application/pdf" || !isUTF8 && !labelledText && !strings.HasPrefix(sniffed, "text/") {
		return "", false, fmt.Errorf("the page is %s, not text", sniffed)
	}
	if !isUTF8 {
		encoding, _, _ := charset.DetermineEncoding(body, contentType)
		text, err = encoding.NewDecoder().String(text)
	}
	text = strings.ToValidUTF8(strings.TrimPrefix(text, "\uFEFF"), "\uFFFD")
	return text, strings.Contains(strings.ToLower(cmp.Or(contentType, sniffed)), "html"), err
}
