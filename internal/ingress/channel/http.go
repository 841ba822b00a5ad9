package channel

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"reins/internal/base/retry"
	"reins/internal/core/run"
)

// MaxEventBytes bounds one event or answer from a service.
const MaxEventBytes = 16 << 20

// NewHTTPClient returns a client whose error is a Fault if the request never
// left, and whose responses end in an error at MaxEventBytes. It has no timeout
// of its own. It speaks HTTP/1.1, where a dead connection costs one request.
func NewHTTPClient(userAgent string) *http.Client {
	return &http.Client{Transport: &transport{userAgent: userAgent, Transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second, IdleConnTimeout: 30 * time.Second, MaxIdleConnsPerHost: 4, MaxResponseHeaderBytes: 64 << 10,
	}}}
}

type transport struct {
	*http.Transport
	userAgent string
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	var headersSent atomic.Bool
	req = req.Clone(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{WroteHeaders: func() { headersSent.Store(true) }}))
	if req.UserAgent() == "" {
		req.Header.Set("User-Agent", t.userAgent)
	}
	resp, err := t.Transport.RoundTrip(req)
	switch {
	case err != nil && !headersSent.Load():
		return nil, Retryable(0, "%w", err)
	case err != nil:
		t.CloseIdleConnections() // they may be as dead
		return nil, err
	case resp.StatusCode != http.StatusSwitchingProtocols && req.Header.Get("Accept") != "text/event-stream":
		resp.Body = http.MaxBytesReader(nil, resp.Body, MaxEventBytes)
	}
	return resp, nil
}

// WithoutRedirects returns a copy of a client that follows no redirect, which
// could take a credential elsewhere.
func WithoutRedirects(client *http.Client) *http.Client {
	copied := *client
	copied.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &copied
}

// PostTo makes a POST request. Its error does not hold the address.
func PostTo(ctx context.Context, client *http.Client, address, contentType string, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return nil, Harmless(WithoutURL(err))
	}
	req.Header.Set("Content-Type", contentType)
	resp, err := client.Do(req)
	return resp, WithoutURL(err)
}

// ProxyError classifies a status of 300 or more that did not come from the
// service, and so is no verdict on a message, unless on its size.
func ProxyError(resp *http.Response, service string) error {
	if status := resp.StatusCode; status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestEntityTooLarge {
		return StatusError(status, resp.Header, http.StatusText(status))
	}
	return Retryable(0, "HTTP %d, and not from %s", resp.StatusCode, service)
}

// WithoutURL takes the URL, which may hold a credential, out of a client's error.
func WithoutURL(err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err
	}
	return err
}

// StatusError classifies a response that is not a success. said is the
// service's own explanation.
func StatusError(status int, header http.Header, explanation string) error {
	text := strings.TrimSuffix(fmt.Sprintf("HTTP %d: %s", status, run.Clip(strings.TrimSpace(explanation), 300)), ": ")
	switch {
	case status == http.StatusGatewayTimeout: // whoever is behind the proxy may have had it
		return errors.New(text)
	case status >= 500, status == http.StatusTooManyRequests, status == http.StatusUnauthorized, status == http.StatusRequestTimeout:
		return Retryable(retry.After(header), "%s", text)
	}
	return Refused("%s", text)
}

// Download serves as an Attachment's Open. The caller has checked that the
// address is the service's own. header may be nil.
func Download(ctx context.Context, client *http.Client, address string, header http.Header) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, WithoutURL(err)
	}
	if header != nil {
		req.Header = header
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, WithoutURL(err)
	}
	if resp.StatusCode != http.StatusOK {
		_ = resp.Body.Close()
		return nil, StatusError(resp.StatusCode, resp.Header, "")
	}
	return resp.Body, nil
}

// BaseURL reads the setting of a service's address, and returns it, or else
// usual, with no slash at its end.
func BaseURL(field, address, fallback string) (string, error) {
	address = strings.TrimRight(strings.TrimSpace(address), "/")
	if address == "" {
		return fallback, nil
	}
	if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.RawQuery != "" {
		return "", run.BadField(field, "must be an http:// or https:// URL, like %s", fallback)
	}
	return address, nil
}
