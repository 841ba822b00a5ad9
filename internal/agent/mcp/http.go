package mcp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"reins/internal/base/sse"
	"reins/internal/base/wake"
	"reins/internal/core/run"
	"reins/internal/host/workspace"
)

const (
	sessionHeader = "Mcp-Session-Id"
	versionHeader = "Mcp-Protocol-Version"
	maxRedirects  = 3
	// resumeAfter is the pause before a stream that broke off is taken up again.
	resumeAfter = time.Second
)

// errExpired says that a request was turned away unread, and can be sent again.
var errExpired = errors.New("it has ended the session")

// endpoint is the streamable HTTP transport. It opens no stream of its own, so
// it hears from the server only during a request.
type endpoint struct {
	line
	url    string
	header http.Header
	http   *http.Client
	// session has the headers that the answer to initialize calls for.
	session atomic.Pointer[http.Header]
}

func newEndpoint(l line, s run.MCPServer, userAgent string) *endpoint {
	e := &endpoint{line: l, url: s.URL, header: http.Header{"User-Agent": {userAgent}}}
	for name, value := range s.Headers {
		e.header.Set(name, strings.TrimSpace(value))
	}
	e.session.Store(&http.Header{})
	e.http = &http.Client{Transport: http.DefaultTransport.(*http.Transport).Clone(), CheckRedirect: func(next *http.Request, via []*http.Request) error {
		// The headers are for this server alone.
		if first := via[0]; len(via) > maxRedirects || next.Method != first.Method || next.URL.Scheme != first.URL.Scheme || next.URL.Host != first.URL.Host {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	return e
}

// do returns a response whose status is 2xx. Its errors leave out the URL, which may be a secret.
func (e *endpoint) do(ctx context.Context, method string, body []byte, more http.Header) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, e.url, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("its url is malformed")
	}
	for _, header := range []http.Header{e.header, *e.session.Load(), more, {"Accept": {"application/json, text/event-stream"}}} {
		maps.Copy(req.Header, header)
	}
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := e.http.Do(req)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if err != nil || resp.StatusCode/100 == 2 {
		return resp, err
	}
	defer func() { _ = resp.Body.Close() }()
	said, _ := io.ReadAll(io.LimitReader(resp.Body, 4*maxErrorBytes))
	// 404 is the protocol's word for it, but servers made from the SDKs' examples say 400.
	if req.Header.Get(sessionHeader) != "" && (resp.StatusCode == http.StatusNotFound ||
		resp.StatusCode == http.StatusBadRequest && bytes.Contains(bytes.ToLower(said), []byte("session"))) {
		return nil, errExpired
	}
	return nil, statusError(resp, said)
}

func statusError(resp *http.Response, said []byte) error {
	switch status := resp.StatusCode; {
	case status/100 == 3:
		return fmt.Errorf("it answered HTTP %d, a redirect that is not followed: set url to where it leads", status)
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("it answered HTTP %d: give it a valid token under headers", status)
	case gjson.GetBytes(said, "jsonrpc").Exists() && gjson.GetBytes(said, "error.code").Exists():
		return &refusal{int(gjson.GetBytes(said, "error.code").Int()), gjson.GetBytes(said, "error.message").Str}
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
		return fmt.Errorf("it answered HTTP %d: url must be a streamable HTTP endpoint, which often ends in /mcp, and not one of the older /sse kind", status)
	case strings.Contains(resp.Header.Get("Content-Type"), "html") || len(said) == 0:
		return fmt.Errorf("it answered HTTP %d", status)
	default:
		return fmt.Errorf("it answered HTTP %d: %s", status, workspace.Excerpt(run.OneLine(string(said), len(said)), maxErrorBytes))
	}
}

func (e *endpoint) tell(ctx context.Context, m message) error {
	resp, err := e.do(ctx, http.MethodPost, run.JSON(m), m.header)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func (e *endpoint) ask(ctx context.Context, request message) (message, error) {
	resp, err := e.do(ctx, http.MethodPost, run.JSON(request), request.header)
	if err != nil {
		return message{}, err
	}
	if request.Method != methodInitialize {
		return e.await(ctx, request, resp)
	}
	session := http.Header{}
	if id := resp.Header.Get(sessionHeader); id != "" {
		session.Set(sessionHeader, id)
	}
	e.session.Store(new(session.Clone()))
	answer, err := e.await(ctx, request, resp)
	if version := gjson.GetBytes(answer.Result, "protocolVersion").Str; known(version) {
		session.Set(versionHeader, version)
		e.session.Store(&session)
	}
	return answer, err
}

// await reads up to a request's response, across as many streams as that takes.
func (e *endpoint) await(ctx context.Context, request message, resp *http.Response) (message, error) {
	for lastEvent := ""; ; {
		answer, err := e.read(request, resp, &lastEvent)
		if err == nil || lastEvent == "" || errors.Is(err, errTooLarge) {
			return answer, err
		}
		if err := wake.After(ctx, resumeAfter, nil); err != nil {
			return message{}, err
		}
		resp, err = e.do(ctx, http.MethodGet, nil, http.Header{"Last-Event-Id": {lastEvent}})
		if err != nil {
			// Not wrapped: the request has been read, so it must not be sent again.
			return message{}, errors.New("its answer broke off, and could not be resumed: " + err.Error())
		}
	}
}

func (e *endpoint) read(request message, resp *http.Response, lastEvent *string) (answer message, err error) {
	defer func() { _ = resp.Body.Close() }()
	found := func(data []byte) bool {
		for _, m := range parse(data) {
			if m.Method != "" {
				e.hear(e, m)
			} else if m.key() == request.key() || m.key() == "" && m.Error != nil {
				answer = m
				return true
			}
		}
		return false
	}
	if kind := resp.Header.Get("Content-Type"); !strings.HasPrefix(strings.ToLower(kind), "text/event-stream") {
		*lastEvent = ""
		body, err := io.ReadAll(io.LimitReader(resp.Body, maxMessageBytes+1))
		if len(body) > maxMessageBytes {
			return answer, errTooLarge
		} else if !found(body) {
			return answer, cmp.Or(err, fmt.Errorf("its answer (%.60q) is not MCP: check url", kind))
		}
		return answer, nil
	}
	for events := sse.NewReader(resp.Body); ; {
		event, err := events.Next()
		if errors.Is(err, sse.ErrTooLarge) {
			return answer, errTooLarge
		} else if err != nil {
			return answer, errors.New("its answer broke off")
		}
		*lastEvent = cmp.Or(event.ID, *lastEvent)
		if found(event.Data) {
			return answer, nil
		}
	}
}

func (e *endpoint) close() {
	defer e.http.CloseIdleConnections()
	if e.session.Load().Get(sessionHeader) == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), courtesy)
	defer cancel()
	if resp, err := e.do(ctx, http.MethodDelete, nil, nil); err == nil {
		_ = resp.Body.Close()
	}
}
